import { withTimeout } from '../../concurrency.ts';
import type { EventRecorder } from '../../flux/events.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { digestOf } from '../../json.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Migration } from '../../plan/verdict.ts';
import {
  MOST_STORED_IDS,
  withReports,
  unsentReports,
  type ReconcileReports,
  type AnnotationState,
} from './annotation-state.ts';
import type { AnnotationWriter } from './annotation-writer.ts';
import { migratedReport, addMigrationRecord } from '../../report/migrated.ts';
import type { Report } from '../../report/report.ts';
import { interruptedWriteReports } from './unsent.ts';

/** A reconcile waits this long for the write of the annotation, which then goes on in the background. */
const ANNOTATION_WAIT_MS = 1000;

/** A change to a release's `flux-crds/state`, and the events that go with it. */
interface Update {
  readonly change: (before: AnnotationState) => AnnotationState;
  readonly reports?: (before: AnnotationState) => readonly Report[];
  readonly revision?: string;
  readonly wake?: boolean;
  readonly reset?: boolean;
}

/**
 * Sends events, and records them in each release's `flux-crds/state`. An event follows the write that it is about, so a
 * crash between the two loses the event, and nothing sends it twice.
 */
export class Reporter {
  readonly #annotationWriter: AnnotationWriter;
  readonly #events: EventRecorder;
  /** The uids of the releases whose `owed` events are being sent. */
  readonly #sendingOwed = new Set<string>();
  readonly #unfinished = new Set<Promise<unknown>>();

  constructor(annotationWriter: AnnotationWriter, events: EventRecorder) {
    this.#annotationWriter = annotationWriter;
    this.#events = events;
  }

  get busy(): number {
    return this.#unfinished.size;
  }

  annotationStateOf(release: HelmRelease): AnnotationState {
    return this.#annotationWriter.read(release);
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

  /** Sends the reports that have not been sent yet. The promise rejects only if helm-controller could not be woken. */
  publish(release: HelmRelease, found: ReconcileReports, revision: string | undefined, wake: boolean): Promise<void> {
    this.#sendOwed(release);
    return this.#update(release, {
      change: (state) => withReports(state, found),
      reports: (state) => unsentReports(state, found),
      revision,
      wake,
    });
  }

  noteMigration(release: HelmRelease, migration: Migration): Promise<void> {
    return this.#update(release, {
      change: (state) => ({ ...state, migrating: addMigrationRecord(state.migrating, migration) }),
    });
  }

  /** Drops the record of a CRD's migration, and reports the migration if its versions are `gone`. */
  closeMigration(release: HelmRelease, crd: string, gone: boolean, revision: string): Promise<void> {
    return this.#update(release, {
      change: (state) => ({ ...state, migrating: state.migrating.filter((migration) => migration.crd !== crd) }),
      reports: ({ migrating }) => migrating.filter((migration) => gone && migration.crd === crd).map(migratedReport),
      revision,
    });
  }

  /** Has helm-controller try a failed release again, and notes in the same write for which schemas. */
  retry(release: HelmRelease, schemaIds: readonly string[], retried: Report): Promise<void> {
    return this.#update(release, {
      change: (state) => ({
        ...state,
        retriedWith: [...new Set([...state.retriedWith, ...schemaIds])].slice(-MOST_STORED_IDS),
      }),
      reports: () => [retried],
      revision: release.status?.lastAttemptedRevision,
      wake: true,
      reset: true,
    });
  }

  forgetRetries(release: HelmRelease): Promise<void> {
    return this.#update(release, { change: (state) => ({ ...state, retriedWith: [] }) });
  }

  /** Drops the `writing` that an earlier sidecar version left, and reports the writes that `plan` shows were made. */
  async closeInterruptedWrites(release: HelmRelease, plan?: Plan, revision?: string): Promise<void> {
    if (!this.annotationStateOf(release).writing) return;
    await this.#update(release, {
      change: (state) => ({ ...state, writing: undefined }),
      reports: ({ writing }) => (writing && plan ? interruptedWriteReports(writing, plan) : []),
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

  async #update(release: HelmRelease, { change, reports, revision, wake, reset }: Update): Promise<void> {
    const onChanged = (before: AnnotationState, resourceVersion: string): void =>
      this.send(release, reports?.(before) ?? [], resourceVersion, revision);
    const work = this.#track(this.#annotationWriter.update(release, change, { wake, reset, onChanged }));
    await (wake ? work : withTimeout(ANNOTATION_WAIT_MS, work));
  }

  /** Sends the `owed` events that an earlier sidecar version left, under their stored ids, and drops the key. */
  #sendOwed(release: HelmRelease): void {
    const { uid } = release.metadata;
    const { owed } = this.annotationStateOf(release);
    if (owed.length === 0 || this.#sendingOwed.has(uid)) return;
    this.#sendingOwed.add(uid);
    const work = Promise.all(owed.map((event) => this.#events.record(release, event)))
      .then(() => this.#annotationWriter.update(release, (state) => ({ ...state, owed: [] })))
      .finally(() => this.#sendingOwed.delete(uid));
    void this.#track(work);
  }
}
