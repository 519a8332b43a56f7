// The state machine for one annotated release. The state lives in memory, changes only through the pure `nextState`,
// and is rebuilt from the cluster after a restart.
import type { ChartIdentity } from '../../flux/release.ts';
import { holdOf, type Outcome, type ReleaseState } from '../../report/outcome.ts';
import { afterPass, afterStatus, startFrom, type Attempts, type AttemptInputs } from './attempts.ts';

/** How often helm-controller has been woken without then passing the gate, and when it was last woken. */
interface WakeUps {
  readonly count: number;
  readonly at: number;
}

/** Where helm-controller stands at the gate. */
type Phase =
  | { readonly phase: 'free' }
  | {
      /** The gate has turned helm-controller away, so it must be woken once the cause is gone. */
      readonly phase: 'turned-away';
      readonly source: string;
      /** The id of the report that helm-controller was shown. */
      readonly cause?: string;
      /** The other releases that use the source have been woken. */
      readonly siblingsWoken?: boolean;
      readonly wakes?: WakeUps;
    }
  | { readonly phase: 'woken'; readonly source: string; readonly wakes: WakeUps };

/** What the latest reconcile of a release has found. */
export interface LastReconcile {
  readonly outcome: Outcome['kind'];
  readonly state: ReleaseState | undefined;
  /** The release is held, or would be if helm-controller asked. */
  readonly held: boolean;
  readonly waiting: string | undefined;
  /** The outcome's kind and report ids, by which a repeated outcome is recognized. */
  readonly fingerprint: string;
  /** When this outcome was first reached. */
  readonly since: number;
  /** How many reconciles in a row have reached this outcome. */
  readonly repeats: number;
  /** The outcome is a transient error that has not repeated often enough for an event. The log has every one. */
  readonly quiet: boolean;
}

/** What the sidecar remembers of a release in every phase. */
interface Remembered {
  readonly attempts: Attempts;
  readonly lastReconcile?: LastReconcile;
  /**
   * Counts the gate's answers, so that a reconcile by the watch can tell that the gate has answered in the meantime.
   */
  readonly gateAnswers: number;
  /** The gate's last answer kept helm-controller from uninstalling. */
  readonly stoppedUninstall?: boolean;
  /** What has happened since the last reconcile. */
  readonly changed: { readonly annotations?: boolean; readonly crd?: boolean; readonly bypassed?: boolean };
  /**
   * The key of the inputs under which the CRDs were found in place. The watch may repair the CRDs under these inputs.
   */
  readonly settledInputs?: string;
  /** The key of the inputs for which helm-controller was last woken. */
  readonly requestedInputs?: string;
}

export type TrackingState = Phase & { readonly remembered: Remembered };

export const INITIAL_STATE: TrackingState = {
  phase: 'free',
  remembered: { attempts: {}, gateAnswers: 0, changed: {} },
};

export type TrackingEvent =
  | { readonly type: 'changed'; readonly what: keyof Remembered['changed'] }
  | { readonly type: 'handled'; readonly changed: Remembered['changed'] }
  /** helm-controller made this attempt while the sidecar was not responsible for the release. */
  | { readonly type: 'attempt-given'; readonly attempt: string }
  | {
      readonly type: 'status-read';
      readonly inputs: AttemptInputs;
      readonly chart: ChartIdentity;
      readonly gated: boolean;
    }
  | { readonly type: 'settled'; readonly inputs: string }
  | { readonly type: 'reconciled'; readonly outcome: Outcome; readonly now: number }
  | { readonly type: 'passed'; readonly inputs: AttemptInputs | undefined }
  /** The gate has not stopped helm-controller, since Helm cannot deploy the release anyway. Any hold remains. */
  | { readonly type: 'left-to-fail'; readonly inputs: AttemptInputs }
  | {
      readonly type: 'turned-away';
      readonly source: string;
      readonly cause?: string;
      readonly stopsUninstall?: boolean;
    }
  /** The HelmRelease shows a hold from before a restart, or from another pod. */
  | { readonly type: 'found-turned-away'; readonly source: string }
  | { readonly type: 'siblings-woken' }
  /** helm-controller is woken although no hold has ended. It will be shown `cause` if the release is still held. */
  | { readonly type: 'nudged'; readonly inputs: string | undefined; readonly cause: string | undefined }
  /** helm-controller is woken because the hold has ended. */
  | { readonly type: 'cleared'; readonly inputs: string | undefined; readonly now: number }
  | { readonly type: 'wake-failed' };

/** How many transient errors in a row are retried before one becomes an event. */
const UNREPORTED_FAILURES = 2;

function lastReconcileAfter(before: LastReconcile | undefined, outcome: Outcome, now: number): LastReconcile {
  const { kind, reports, waiting, dormant } = outcome;
  const fingerprint = [kind, ...(kind === 'hold' ? [holdOf(outcome)?.id] : reports.map(({ id }) => id))].join(' ');
  const { since, repeats } = before?.fingerprint === fingerprint ? before : { since: now, repeats: 0 };
  const staysHeld = kind !== 'pass' && !dormant && before?.held === true;
  const quiet = kind === 'retry' && repeats < UNREPORTED_FAILURES;
  return {
    outcome: kind,
    state: quiet ? before?.state : (outcome.state ?? before?.state ?? 'waiting'),
    held: kind === 'hold' || staysHeld,
    repeats: repeats + 1,
    waiting,
    fingerprint,
    since,
    quiet,
  };
}

function rememberedAfter(remembered: Remembered, event: TrackingEvent): Partial<Remembered> {
  const { attempts, changed, gateAnswers } = remembered;
  switch (event.type) {
    case 'changed':
      return { changed: { ...changed, [event.what]: true } };
    case 'handled':
      return { changed: Object.fromEntries(Object.entries(changed).filter(([what]) => !(what in event.changed))) };
    case 'attempt-given':
      return { attempts: startFrom(attempts, event.attempt) };
    case 'status-read': {
      const { unseen, ...after } = afterStatus(attempts, event.inputs, event.chart);
      return { ...after, changed: unseen && event.gated ? { ...changed, bypassed: true } : changed };
    }
    case 'settled':
      return { settledInputs: event.inputs };
    case 'reconciled':
      return { lastReconcile: lastReconcileAfter(remembered.lastReconcile, event.outcome, event.now) };
    case 'passed':
      return { gateAnswers: gateAnswers + 1, attempts: event.inputs ? afterPass(attempts, event.inputs) : attempts };
    case 'left-to-fail':
      return { attempts: afterPass(attempts, event.inputs) };
    case 'turned-away':
      return { gateAnswers: gateAnswers + 1, stoppedUninstall: event.stopsUninstall };
    case 'nudged':
    case 'cleared':
      return { requestedInputs: event.inputs };
    case 'wake-failed':
      return { requestedInputs: undefined };
    default:
      return {};
  }
}

function phaseAfter(current: Phase, event: TrackingEvent): Phase {
  const wakes = current.phase === 'free' ? undefined : current.wakes;
  if (event.type === 'passed') return { phase: 'free' };
  if (event.type === 'turned-away') return { phase: 'turned-away', source: event.source, cause: event.cause, wakes };
  switch (current.phase) {
    case 'free':
      return event.type === 'found-turned-away' ? { phase: 'turned-away', source: event.source } : current;
    case 'turned-away':
      if (event.type === 'cleared')
        return { phase: 'woken', source: current.source, wakes: { count: (wakes?.count ?? 0) + 1, at: event.now } };
      if (event.type === 'nudged') return { ...current, cause: event.cause };
      return event.type === 'siblings-woken' ? { ...current, siblingsWoken: true } : current;
    case 'woken':
      return event.type === 'wake-failed' ? { ...current, phase: 'turned-away' } : current;
  }
}

export function nextState(state: TrackingState, event: TrackingEvent): TrackingState {
  return {
    ...phaseAfter(state, event),
    remembered: { ...state.remembered, ...rememberedAfter(state.remembered, event) },
  };
}
