import { randomBytes } from 'node:crypto';
import { within } from '../concurrency.ts';
import type { EventRecorder } from '../flux/events.ts';
import { releaseKey } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { Migration } from '../plan/verdict.ts';
import { owe, record, type Entry, type Journal, type Moment, type Owed } from './journal.ts';
import type { Ledger } from './ledger.ts';
import { migratedReport, withBegun } from './migrated.ts';
import { newsReports, type News } from './news.ts';

/** No release waits longer for our bookkeeping, which then goes on behind it. */
const PATIENCE_MS = 1000;

/** Says each event once, also across a crash: it stays in the release's journal until the API server has it. */
export class Reporter {
  readonly #ledger: Ledger;
  readonly #events: EventRecorder;
  /** For each release, the owed events that this process has taken on. */
  readonly #sending = new Map<string, Set<string>>();
  readonly #unfinished = new Set<Promise<unknown>>();
  #clock = 0;

  constructor(ledger: Ledger, events: EventRecorder) {
    this.#ledger = ledger;
    this.#events = events;
  }

  get busy(): number {
    return this.#unfinished.size;
  }

  journalOf(release: HelmRelease): Journal {
    return this.#ledger.read(release);
  }

  /** Fails only if helm-controller could not be woken. */
  async publish(release: HelmRelease, entry: Entry, revision: string | undefined, wake: boolean): Promise<void> {
    const moment = this.#moment(revision);
    const work = this.#update(release, (journal) => record(journal, entry, moment), wake);
    await (wake ? work : within(PATIENCE_MS, work));
  }

  /** Tells of the writes that are `done`, and notes those that have yet to land. */
  async tell(release: HelmRelease, done: News | undefined, writing: News | undefined, revision: string): Promise<void> {
    const [reports, moment] = [done ? newsReports(done) : [], this.#moment(revision)];
    const change = (journal: Journal): Journal => ({
      ...owe(journal, reports, moment),
      writing: writing?.notes.length ? writing : undefined,
    });
    await within(PATIENCE_MS, this.#update(release, change));
  }

  async noteMigration(release: HelmRelease, migration: Migration): Promise<void> {
    const change = (journal: Journal): Journal => ({ ...journal, migrating: withBegun(journal.migrating, migration) });
    await within(PATIENCE_MS, this.#update(release, change));
  }

  /** Drops the record of a CRD's migration, and tells of it if the versions are `gone`. */
  async closeMigration(release: HelmRelease, crd: string, gone: boolean, revision: string): Promise<void> {
    const moment = this.#moment(revision);
    const change = (journal: Journal): Journal => ({
      ...owe(journal, journal.migrating.filter((record) => gone && record.crd === crd).map(migratedReport), moment),
      migrating: journal.migrating.filter((record) => record.crd !== crd),
    });
    await within(PATIENCE_MS, this.#update(release, change));
  }

  /** The release is gone. */
  forget(key: string): void {
    this.#sending.delete(key);
    this.#ledger.forget(key);
  }

  async flush(): Promise<void> {
    while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
    await this.#events.flush();
  }

  #moment(revision: string | undefined): Moment {
    this.#clock = Math.max(this.#clock + 1, Date.now());
    return { id: this.#clock.toString(16) + randomBytes(3).toString('hex'), revision };
  }

  #track(work: Promise<void>): Promise<void> {
    this.#unfinished.add(work);
    return work.finally(() => this.#unfinished.delete(work));
  }

  #update(release: HelmRelease, change: (journal: Journal) => Journal, wake = false): Promise<void> {
    return this.#track(this.#ledger.update(release, change, wake).then(({ owed }) => this.#send(release, owed)));
  }

  #send(release: HelmRelease, owed: readonly Owed[]): void {
    const key = releaseKey(release);
    const taken = this.#sending.get(key);
    if (owed.length > 0) this.#sending.set(key, new Set(owed.map(({ id }) => id)));
    else this.#sending.delete(key);

    for (const event of owed.filter(({ id }) => !taken?.has(id))) {
      const isOwed = (): boolean => this.#sending.get(key)?.has(event.id) ?? false;
      const paid = (journal: Journal): Journal => ({
        ...journal,
        owed: journal.owed.filter(({ id }) => id !== event.id),
      });
      void this.#track(this.#events.record(release, event, isOwed).then(() => this.#update(release, paid)));
    }
  }
}
