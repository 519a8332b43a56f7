// Decides when a release is reconciled again, and when helm-controller is woken.
import { holdOf, type Outcome } from '../report/outcome.ts';
import type { TrackingState } from './state/tracking-state.ts';

/** The shortest pause between two checks of something that no watch shows, such as an object that blocks a release. */
const POLL_MS = 2000;
/** The longest pause between two checks, for each kind of outcome. A correction ends a hold within half a minute. */
const MOST_MS = { retry: 15_000, hold: 25_000, pass: 120_000 };
/** While only the cause of a hold is polled, the whole release is still reconciled this often, in case a watch is down. */
export const HELD_RECONCILE_MS = 300_000;

export const backoffMs = (repeats: number, mostMs: number): number => Math.min(500 * 2 ** repeats, mostMs);

/**
 * How long until the release is checked again without a trigger, or undefined for never. The pause is half as long
 * as the outcome has lasted, so it grows with time, however many reconciles other triggers have caused.
 */
export function recheckDelayMs(outcome: Outcome, ageMs: number, tookMs: number): number | undefined {
  const { kind, volatile, dependsOnObjects } = outcome;
  const mayChangeUnseen = kind === 'retry' || volatile || dependsOnObjects;
  if (kind === 'wait' || !mayChangeUnseen) return undefined;
  // A costly check takes at most half of the time, and in the long run a tenth.
  const leastMs = kind === 'retry' ? 500 : Math.max(POLL_MS, tookMs);
  // The poll of a hold's cause is cheap, so its pause grows more slowly.
  if (kind === 'hold' && !volatile) return Math.min(Math.max(ageMs / 10, leastMs), MOST_MS.hold);
  return Math.min(Math.max(ageMs / 2, leastMs), Math.max(MOST_MS[kind], kind === 'retry' ? 0 : 10 * tookMs));
}

/**
 * Why helm-controller is woken. `cleared` means that what turned it away is gone, and `nudged` is any other reason to
 * come to the gate. If it is not woken, `pauseMs` says when to decide again.
 */
export type Wake = { readonly why: 'cleared' | 'nudged' } | { readonly why: undefined; readonly pauseMs?: number };

interface WakeOptions {
  /** The key of the release's present inputs. */
  readonly inputs: string | undefined;
  /**
   * Whether helm-controller would come to the gate if woken. False without a gate, or for a suspended or deleted
   * release.
   */
  readonly canComeToGate: boolean;
  /** helm-controller has not finished handling `--force` or `--reset`, which a wake-up would repeat. */
  readonly hasUnhandledRequest?: boolean;
  readonly now: number;
}

/** Decides whether helm-controller is woken after a reconcile that the watch has triggered. */
export function wakeAfter(
  state: TrackingState,
  outcome: Outcome,
  { inputs, canComeToGate, hasUnhandledRequest, now }: WakeOptions,
): Wake {
  const { changed, requestedInputs } = state.remembered;
  if (hasUnhandledRequest) return { why: undefined, pauseMs: POLL_MS };
  if (state.phase === 'turned-away' && outcome.kind === 'pass') {
    // A check without writes can pass while the writes at the gate keep failing, so repeated wake-ups back off.
    const { count = 0, at = 0 } = state.wakes ?? {};
    const pauseMs = changed.annotations || count < 2 ? 0 : at + backoffMs(count, 300_000) - now;
    return pauseMs > 0 ? { why: undefined, pauseMs } : { why: 'cleared' };
  }
  const needsVisit =
    state.phase === 'turned-away'
      ? outcome.kind === 'hold' && holdOf(outcome)?.id !== state.cause // `flux get` shows a cause that is out of date.
      : outcome.needsGate && inputs !== requestedInputs;
  return { why: canComeToGate && (changed.annotations || needsVisit) ? 'nudged' : undefined };
}
