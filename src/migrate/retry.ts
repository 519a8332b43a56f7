// Repeats the attempts of a migration until it has ended, for the sidecar and for `flux-crds migrate` alike.
import type { MigrationState } from './migrator.ts';

export type FinalState = Exclude<MigrationState, { kind: 'waiting' }>;
type Stuck = MigrationState & { kind: 'stuck' };

export interface RetryOptions {
  /** A migration that is stuck this often ends as `stuck`. */
  readonly maxFailures: number;
  /** Waits until this time, by which the writes that are under way have landed. */
  readonly awaitWrites: (until: number) => Promise<unknown>;
  /** Pauses before the next attempt. `failures` counts the attempts that were stuck, this one included. */
  readonly awaitRetry: (pauseMs: number, state: Stuck, failures: number) => Promise<unknown>;
}

const FIRST_PAUSE_MS = 500;
const MOST_PAUSE_MS = 15_000;

/** The pause is at least as long as the attempt, so that listing many objects takes at most half of the time. */
export const retryPauseMs = (failures: number, tookMs: number): number =>
  Math.max(Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), MOST_PAUSE_MS), tookMs);

export async function retryMigration(
  attempt: () => Promise<MigrationState>,
  { maxFailures, awaitWrites, awaitRetry }: RetryOptions,
): Promise<FinalState> {
  for (let failures = 0; ;) {
    const start = Date.now();
    const state = await attempt();
    if (state.kind === 'waiting') await awaitWrites(state.until);
    else if (state.kind !== 'stuck' || ++failures >= maxFailures) return state;
    else await awaitRetry(retryPauseMs(failures, Date.now() - start), state, failures);
  }
}
