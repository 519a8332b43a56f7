import type { Logger } from 'pino';
import { releaseLogger, type EventRecorder } from '../../flux/events.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { Outcome } from '../outcome.ts';
import type { Tracked } from '../tracked.ts';
import type { Ledger, State } from './ledger.ts';
import { report } from './reports.ts';

const BYPASSED = report(
  'CRDConfigInvalid',
  'helm-controller attempted this release without passing the gate, so its CRDs may have come after Helm. Check that SOURCE_CONTROLLER_LOCALHOST and SOURCE_WATCHER_LOCALHOST are set on the manager container, and that the release has a source of its own.',
);

/** A fault is an event only if it outlasts this many attempts. The log has every one. */
const QUIET_FAULTS = 2;

export interface Occasion {
  readonly release: HelmRelease;
  readonly revision: string | undefined;
  readonly wake: boolean;
  /** helm-controller is being let through the gate. */
  readonly passing: boolean;
}

/** Turns outcomes into one event for each change of state. */
export class Reporter {
  readonly #ledger: Ledger;
  readonly #events: EventRecorder;
  readonly #log: Logger;

  constructor(ledger: Ledger, events: EventRecorder, log: Logger) {
    this.#ledger = ledger;
    this.#events = events;
    this.#log = log;
  }

  async publish(outcome: Outcome, tracked: Tracked, { release, revision, wake, passing }: Occasion): Promise<void> {
    tracked.faults = outcome.kind === 'retry' ? tracked.faults + 1 : 0;
    const quiet = outcome.kind === 'retry' && tracked.faults <= QUIET_FAULTS;
    const reports = quiet ? [] : outcome.reports;
    this.#logProgress(outcome, tracked, release);
    if (!quiet) tracked.state = outcome.state ?? tracked.state ?? 'waiting';
    if (outcome.kind === 'pass' || outcome.kind === 'hold') tracked.held = outcome.kind === 'hold';

    // Only a finished comparison shows that an earlier report no longer stands.
    const complete = (outcome.kind === 'pass' && !outcome.needsGate) || outcome.kind === 'hold';
    const merge = (said: readonly string[]): string[] =>
      [...new Set([...(complete ? [] : said), ...reports.map(({ id }) => id)])].slice(-20);
    const { bypassed, said } = tracked;
    const next = (before: State): State => ({
      said: merge(before.said),
      held: tracked.turnedAway !== undefined && (before.held || outcome.kind === 'hold' || outcome.kind === 'retry'),
      bypassed: bypassed || (before.bypassed && !passing),
    });

    const before = await this.#ledger.update(release, next, wake);
    const fresh = reports.filter(({ id }) => !before.said.includes(id) && !said.includes(id));
    for (const entry of [...fresh, ...(bypassed && !before.bypassed ? [BYPASSED] : [])])
      this.#events.record(release, { ...entry, revision });
    tracked.said = merge(said);
    if (bypassed) tracked.bypassed = false;
  }

  #logProgress({ kind, waiting, reports }: Outcome, tracked: Tracked, { metadata }: HelmRelease): void {
    if (kind === 'retry')
      releaseLogger(this.#log, metadata).error({ error: reports[0]?.message }, 'reconciliation failed, retrying');
    if (waiting !== undefined && waiting !== tracked.waiting)
      releaseLogger(this.#log, metadata).info({ cause: waiting }, 'release is left alone for now');
    if (kind === 'pass' && tracked.state === undefined) releaseLogger(this.#log, metadata).info('CRDs compared');
    tracked.waiting = waiting;
  }
}
