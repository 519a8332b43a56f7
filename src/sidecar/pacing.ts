import type { Outcome } from './outcome.ts';

/** A release proceeds within 5 s of a cause going away, and no watch shows a granted permission or a mended object. */
const HELD_POLL_MS = 2000;

export const backoffMs = (repeats: number, mostMs: number): number => Math.min(500 * 2 ** repeats, mostMs);

/**
 * When to look at a release again without being told, if at all. It waits as long as the state has lasted, so the
 * pauses double with time, however many looks other triggers have caused.
 */
export function recheckDelayMs(
  outcome: Outcome,
  { ageMs, tookMs, turnedAway }: { ageMs: number; tookMs: number; turnedAway: boolean },
): number | undefined {
  const pause = (leastMs: number, mostMs: number): number => Math.min(Math.max(ageMs, leastMs), mostMs);
  if (outcome.kind === 'wait') return undefined;
  if (outcome.kind === 'retry') return pause(500, turnedAway ? HELD_POLL_MS : 15_000);
  if (!outcome.volatile && !outcome.dependsOnObjects) return undefined;
  // A costly check takes at most half of the time.
  return outcome.kind === 'hold' ? Math.max(HELD_POLL_MS, tookMs) : pause(HELD_POLL_MS, 120_000);
}

/** How long after a wake the next may come. The check without writes can pass while the writes keep failing. */
export const wakePauseMs = (futileWakes: number): number => (futileWakes < 2 ? 0 : backoffMs(futileWakes, 300_000));
