import type { ChartIdentity } from '../../flux/release.ts';
import { holdOf, type Outcome, type ReleaseState } from '../../report/outcome.ts';
import { afterPass, afterStatus, startFrom, type Attempts, type Seen } from './attempts.ts';

/** Wake-ups in a row after which helm-controller has not got through. */
interface Wakes {
  readonly count: number;
  readonly at: number;
}

/** Where helm-controller stands at the gate. */
type Phase =
  | { readonly phase: 'free' }
  | {
      /** It must be woken when the way is clear. */
      readonly phase: 'turned-away';
      readonly source: string;
      /** The id of the report that it was shown. */
      readonly cause?: string;
      readonly siblingsWoken?: boolean;
      readonly wakes?: Wakes;
    }
  | { readonly phase: 'woken'; readonly source: string; readonly wakes: Wakes };

/** What the looks at a release have found. */
export interface Finding {
  readonly state: ReleaseState | undefined;
  /** The release is held, or would be if helm-controller asked. */
  readonly held: boolean;
  readonly waiting: string | undefined;
  /** The last outcome in short, since when it has been the same, and for how many looks. */
  readonly gist: string;
  readonly since: number;
  readonly looks: number;
  /** A fault that is not yet worth an event. The log has every one. */
  readonly quiet: boolean;
}

interface Known {
  readonly attempts: Attempts;
  readonly finding?: Finding;
  /** Counts the gate's answers, so that a look can tell that one has overtaken it. */
  readonly visits: number;
  /** The gate's last answer kept helm-controller from uninstalling. */
  readonly stoppedReinstall?: boolean;
  /** What has happened since the last look. */
  readonly changed: { readonly annotations?: boolean; readonly crd?: boolean; readonly bypassed?: boolean };
  /** Inputs under which the CRDs were found in place, so that repairing them is not moving ahead. */
  readonly settledInputs?: string;
  /** Inputs that helm-controller has been asked to bring to the gate. */
  readonly requestedInputs?: string;
}

/** What is remembered of one annotated release. After a restart it is rebuilt from the cluster. */
export type TrackingState = Phase & { readonly known: Known };

export const UNTRACKED: TrackingState = { phase: 'free', known: { attempts: {}, visits: 0, changed: {} } };

export type TrackedEvent =
  | { readonly type: 'changed'; readonly what: keyof Known['changed'] }
  | { readonly type: 'handled'; readonly changed: Known['changed'] }
  | { readonly type: 'attempt-given'; readonly attempt: string }
  | { readonly type: 'status-read'; readonly inputs: Seen; readonly chart: ChartIdentity; readonly gated: boolean }
  | { readonly type: 'settled'; readonly inputs: string }
  | { readonly type: 'looked'; readonly outcome: Outcome; readonly now: number }
  | { readonly type: 'passed'; readonly inputs: Seen | undefined }
  | { readonly type: 'turned-away'; readonly source: string; readonly cause?: string; readonly reinstall?: boolean }
  /** The release says so, from before a restart or from another pod. */
  | { readonly type: 'found-turned-away'; readonly source: string }
  | { readonly type: 'siblings-woken' }
  /** Woken although no hold has cleared. It will be shown `cause` if it is still held. */
  | { readonly type: 'nudged'; readonly inputs: string | undefined; readonly cause: string | undefined }
  | { readonly type: 'cleared'; readonly inputs: string | undefined; readonly now: number }
  | { readonly type: 'wake-failed' };

const QUIET_FAULTS = 2;

function findingAfter(before: Finding | undefined, outcome: Outcome, now: number): Finding {
  const { kind, reports, waiting, dormant } = outcome;
  const gist = [kind, ...(kind === 'hold' ? [holdOf(outcome)?.id] : reports.map(({ id }) => id))].join(' ');
  const { since, looks } = before?.gist === gist ? before : { since: now, looks: 0 };
  const quiet = kind === 'retry' && looks < QUIET_FAULTS;
  return {
    state: quiet ? before?.state : (outcome.state ?? before?.state ?? 'waiting'),
    held: kind === 'hold' || (kind !== 'pass' && !dormant && before?.held === true),
    looks: looks + 1,
    waiting,
    gist,
    since,
    quiet,
  };
}

function knownAfter(known: Known, event: TrackedEvent): Partial<Known> {
  const { attempts, changed, visits } = known;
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
    case 'looked':
      return { finding: findingAfter(known.finding, event.outcome, event.now) };
    case 'passed':
      return { visits: visits + 1, attempts: event.inputs ? afterPass(attempts, event.inputs) : attempts };
    case 'turned-away':
      return { visits: visits + 1, stoppedReinstall: event.reinstall };
    case 'nudged':
    case 'cleared':
      return { requestedInputs: event.inputs };
    case 'wake-failed':
      return { requestedInputs: undefined };
    default:
      return {};
  }
}

function phaseAfter(now: Phase, event: TrackedEvent): Phase {
  const wakes = now.phase === 'free' ? undefined : now.wakes;
  if (event.type === 'passed') return { phase: 'free' };
  if (event.type === 'turned-away') return { phase: 'turned-away', source: event.source, cause: event.cause, wakes };
  switch (now.phase) {
    case 'free':
      return event.type === 'found-turned-away' ? { phase: 'turned-away', source: event.source } : now;
    case 'turned-away':
      if (event.type === 'cleared')
        return { phase: 'woken', source: now.source, wakes: { count: (wakes?.count ?? 0) + 1, at: event.now } };
      if (event.type === 'nudged') return { ...now, cause: event.cause };
      return event.type === 'siblings-woken' ? { ...now, siblingsWoken: true } : now;
    case 'woken':
      return event.type === 'wake-failed' ? { ...now, phase: 'turned-away' } : now;
  }
}

export function next(tracked: TrackingState, event: TrackedEvent): TrackingState {
  return { ...phaseAfter(tracked, event), known: { ...tracked.known, ...knownAfter(tracked.known, event) } };
}
