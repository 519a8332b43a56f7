import { holdOf, type Outcome } from '../report/outcome.ts';
import type { TrackingState } from './state/tracked.ts';

/** No watch shows a mended object, and checking on one costs a single small request. */
const POLL_MS = 2000;
/** The longest pauses: while helm-controller waits for a fault to pass or for a hold to end, and while it does not. */
const MOST_MS = { retry: 15_000, hold: 20_000, pass: 120_000 };

export const backoffMs = (repeats: number, mostMs: number): number => Math.min(500 * 2 ** repeats, mostMs);

/**
 * When to look at a release again without being told, if at all. It waits half as long as the outcome has lasted, so
 * the pauses grow with time, however many looks other triggers have caused.
 */
export function recheckDelayMs(outcome: Outcome, ageMs: number, tookMs: number): number | undefined {
  const { kind, volatile, dependsOnObjects } = outcome;
  if (kind === 'wait' || (kind !== 'retry' && !volatile && !dependsOnObjects)) return undefined;
  // A costly check takes at most half of the time, and in the long run a tenth.
  const leastMs = kind === 'retry' ? 500 : Math.max(POLL_MS, tookMs);
  if (kind === 'hold' && !volatile) return leastMs;
  return Math.min(Math.max(ageMs / 2, leastMs), Math.max(MOST_MS[kind], kind === 'retry' ? 0 : 10 * tookMs));
}

/** `cleared`: what turned helm-controller away is gone. `nudged`: it has another reason to come to the gate. */
export type Wake = { readonly why: 'cleared' | 'nudged' } | { readonly why: undefined; readonly pauseMs?: number };

interface Circumstances {
  readonly inputs: string | undefined;
  /** False without a gate, or if helm-controller ignores the release. */
  readonly canCome: boolean;
  /** The user has asked it to come, and it has yet to answer. */
  readonly isAsked?: boolean;
  readonly now: number;
}

/** Whether a look by the watch wakes helm-controller. */
export function wakeAfter(
  tracked: TrackingState,
  outcome: Outcome,
  { inputs, canCome, isAsked, now }: Circumstances,
): Wake {
  const { changed, requestedInputs } = tracked.known;
  if (isAsked) return { why: undefined, pauseMs: POLL_MS };
  if (tracked.phase === 'turned-away' && outcome.kind === 'pass') {
    // The check without writes can pass while the writes keep failing.
    const { count = 0, at = 0 } = tracked.wakes ?? {};
    const pauseMs = changed.annotations || count < 2 ? 0 : at + backoffMs(count, 300_000) - now;
    return pauseMs > 0 ? { why: undefined, pauseMs } : { why: 'cleared' };
  }
  const hasNews =
    tracked.phase === 'turned-away'
      ? outcome.kind === 'hold' && holdOf(outcome)?.id !== tracked.cause // `flux get` shows a cause that is out of date.
      : outcome.needsGate && inputs !== requestedInputs;
  return { why: canCome && (changed.annotations || hasNews) ? 'nudged' : undefined };
}
