import PQueue from 'p-queue';
import { withTimeout } from '../../concurrency.ts';
import type { EventRecorder, ReleaseEvent } from '../../flux/events.ts';
import type { AnnotationState } from '../../flux/state-annotation.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { digestOf } from '../../json.ts';
import type { Migration } from '../../plan/verdict.ts';
import { MOST_STORED_IDS, withReports, unsentReports, type ReconcileReports } from './annotation-state.ts';
import type { AnnotationWriter } from './annotation-writer.ts';
import { migratedReport, addMigrationRecord } from '../../report/migrated.ts';
import type { Report } from '../../report/report.ts';

/** A reconcile waits this long for the write of the annotation, which then goes on in the background. */
const ANNOTATION_WAIT_MS = 1000;
/** Work that is to follow an event waits this long for its delivery, which then goes on in the background. */
const EVENT_WAIT_MS = 10_000;

/** A change to a release's `flux-crds/state`, and the events that go with it. */
interface Update {
  readonly change: (before: AnnotationState) => AnnotationState;
  readonly reports?: (before: AnnotationState) => readonly Report[];
  readonly revision?: string;
  readonly wake?: boolean;
}

/**
 * Sends events, and records them in each release's `flux-crds/state`. An event follows the write that it is about, so a
 * crash between the two loses the event, and nothing sends it twice.
 */
export class Reporter {
  readonly #annotationWriter: AnnotationWriter;
  readonly #events: EventRecorder;
  /** The writes and the events that are under way. */
  readonly #inFlight = new PQueue();

  constructor(annotationWriter: AnnotationWriter, events: EventRecorder) {
    this.#annotationWriter = annotationWriter;
    this.#events = events;
  }

  get busy(): number {
    return this.#inFlight.pending;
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
      void this.#record(release, { id, reason, message, revision });
    }
  }

  /**
   * Sends a report and waits for the API server to have it. The Event is named after the report and the release's
   * generation, so work that begins again, as after a restart, creates no second one.
   */
  async sendOnce(release: HelmRelease, { id: state, reason, message }: Report, revision: string): Promise<void> {
    const id = digestOf([release.metadata.uid, release.metadata.generation, state]).slice(0, 16);
    await withTimeout(EVENT_WAIT_MS, this.#record(release, { id, reason, message, revision }));
  }

  /** Sends the reports that have not been sent yet. The promise rejects only if helm-controller could not be woken. */
  publish(release: HelmRelease, found: ReconcileReports, revision: string | undefined, wake: boolean): Promise<void> {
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

  /**
   * Has helm-controller try a failed release again, and then notes for which schemas. The reset is a write of its own, so
   * that it does not depend on the note, and nothing is noted or reported unless the release was reset.
   */
  async retry(release: HelmRelease, schemaIds: readonly string[], retried: Report): Promise<void> {
    if (!(await this.#annotationWriter.wake(release, { reset: true }))) return;
    await this.#write(release, {
      change: (state) => ({
        ...state,
        retriedWith: [...new Set([...state.retriedWith, ...schemaIds])].slice(-MOST_STORED_IDS),
      }),
      reports: () => [retried],
      revision: release.status?.lastAttemptedRevision,
    });
  }

  forgetRetries(release: HelmRelease): Promise<void> {
    return this.#update(release, { change: (state) => ({ ...state, retriedWith: [] }) });
  }

  async flush(): Promise<void> {
    await this.#inFlight.onIdle();
    await this.#events.flush();
  }

  #record(release: HelmRelease, event: ReleaseEvent): Promise<void> {
    return this.#inFlight.add(() => this.#events.record(release, event));
  }

  #write(release: HelmRelease, { change, reports, revision, wake }: Update): Promise<void> {
    const onChanged = (before: AnnotationState, resourceVersion: string): void =>
      this.send(release, reports?.(before) ?? [], resourceVersion, revision);
    return this.#inFlight.add(() => this.#annotationWriter.update(release, change, { wake, onChanged }));
  }

  /** Like `#write`, but a slow write that wakes nobody goes on in the background. */
  async #update(release: HelmRelease, update: Update): Promise<void> {
    const work = this.#write(release, update);
    await (update.wake ? work : withTimeout(ANNOTATION_WAIT_MS, work));
  }
}
