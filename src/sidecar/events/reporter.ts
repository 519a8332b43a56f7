import { withTimeout } from '../../concurrency.ts';
import type { EventRecorder } from '../../flux/events.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { digestOf } from '../../json.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Migration } from '../../plan/verdict.ts';
import { record, unsaid, type Entry, type Journal } from './journal.ts';
import type { AnnotationWriter } from './annotation-writer.ts';
import { migratedReport, addMigrationRecord } from '../../report/migrated.ts';
import type { Report } from '../../report/report.ts';
import { landedReports } from './unsent.ts';

/** No release waits longer for our bookkeeping, which then goes on behind it. */
const PATIENCE_MS = 1000;

/** A change to a release's journal, and the events that go with it. */
interface Update {
  readonly change: (before: Journal) => Journal;
  readonly reports?: (before: Journal) => readonly Report[];
  readonly revision?: string;
  readonly wake?: boolean;
}

/**
 * Sends events, and keeps each release's journal. An event follows the write that it is about, so a crash between the
 * two loses the event, and nothing sends it twice.
 */
export class Reporter {
  readonly #ledger: AnnotationWriter;
  readonly #events: EventRecorder;
  /** The uids of the releases whose `owed` events are being sent. */
  readonly #sendingOwed = new Set<string>();
  readonly #unfinished = new Set<Promise<unknown>>();

  constructor(ledger: AnnotationWriter, events: EventRecorder) {
    this.#ledger = ledger;
    this.#events = events;
  }

  get busy(): number {
    return this.#unfinished.size;
  }

  journalOf(release: HelmRelease): Journal {
    return this.#ledger.read(release);
  }

  /**
   * Sends the reports on a write that resulted in `resourceVersion`. The Events are named after that write, so a retry
   * has the same name, a state that comes back has a new one, and a list of Events is in the order of the writes.
   */
  send(release: HelmRelease, reports: readonly Report[], resourceVersion: string, revision: string | undefined): void {
    for (const [i, { id: state, reason, message }] of reports.entries()) {
      const order = resourceVersion.padStart(12, '0') + i.toString(16).padStart(2, '0');
      const id = order + digestOf([release.metadata.uid, state]).slice(0, 8);
      void this.#track(this.#events.record(release, { id, reason, message, revision }));
    }
  }

  /** Sends the reports that have not been said yet. This fails only if helm-controller could not be woken. */
  publish(release: HelmRelease, entry: Entry, revision: string | undefined, wake: boolean): Promise<void> {
    this.#sendOwed(release);
    return this.#update(release, {
      change: (journal) => record(journal, entry),
      reports: (journal) => unsaid(journal, entry),
      revision,
      wake,
    });
  }

  noteMigration(release: HelmRelease, migration: Migration): Promise<void> {
    return this.#update(release, {
      change: (journal) => ({ ...journal, migrating: addMigrationRecord(journal.migrating, migration) }),
    });
  }

  /** Drops the record of a CRD's migration, and reports the migration if its versions are `gone`. */
  closeMigration(release: HelmRelease, crd: string, gone: boolean, revision: string): Promise<void> {
    return this.#update(release, {
      change: (journal) => ({ ...journal, migrating: journal.migrating.filter((entry) => entry.crd !== crd) }),
      reports: ({ migrating }) => migrating.filter((entry) => gone && entry.crd === crd).map(migratedReport),
      revision,
    });
  }

  /** Drops format 2's `writing`, and reports the writes that `plan` shows to have landed. */
  async closeWriting(release: HelmRelease, plan?: Plan, revision?: string): Promise<void> {
    if (!this.journalOf(release).writing) return;
    await this.#update(release, {
      change: (journal) => ({ ...journal, writing: undefined }),
      reports: ({ writing }) => (writing && plan ? landedReports(writing, plan) : []),
      revision,
    });
  }

  async flush(): Promise<void> {
    while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
    await this.#events.flush();
  }

  #track(work: Promise<void>): Promise<void> {
    this.#unfinished.add(work);
    return work.finally(() => this.#unfinished.delete(work));
  }

  async #update(release: HelmRelease, { change, reports, revision, wake }: Update): Promise<void> {
    const onChanged = (before: Journal, resourceVersion: string): void =>
      this.send(release, reports?.(before) ?? [], resourceVersion, revision);
    const work = this.#track(this.#ledger.update(release, change, { wake, onChanged }));
    await (wake ? work : withTimeout(PATIENCE_MS, work));
  }

  /** Sends format 2's `owed` events under their stored ids, and then drops the key. */
  #sendOwed(release: HelmRelease): void {
    const { uid } = release.metadata;
    const { owed } = this.journalOf(release);
    if (owed.length === 0 || this.#sendingOwed.has(uid)) return;
    this.#sendingOwed.add(uid);
    const work = Promise.all(owed.map((event) => this.#events.record(release, event)))
      .then(() => this.#ledger.update(release, (journal) => ({ ...journal, owed: [] })))
      .finally(() => this.#sendingOwed.delete(uid));
    void this.#track(work);
  }
}
