import { hasAttempted, type ChartIdentity } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { Inputs } from './plan/inputs.ts';

/** Identifies helm-controller's last attempt. */
export function attemptOf({ status = {} }: HelmRelease): string {
  return [
    status.lastAttemptedGeneration,
    status.lastAttemptedRevision,
    status.lastAttemptedRevisionDigest,
    status.lastAttemptedConfigDigest,
  ].join(' ');
}

/**
 * Where helm-controller stands with the current inputs. The status tells of the spec and the chart. Its digest of the
 * values cannot be recomputed without Go's YAML encoder, so referenced values are tracked here.
 */
export type Standing =
  /** It has attempted them, or the gate has let it through with them. */
  | 'reached'
  /** It has attempted this spec and chart, with referenced values that may have changed since. */
  | 'unsure'
  | 'behind';

type Seen = Pick<Inputs, 'valuesDigest' | 'artifact' | 'release'>;

const revisionOf = ({ release, artifact }: Seen): string =>
  `${release.metadata.generation ?? 0} ${artifact.digest ?? ''}`;

/** Follows one release through the gate and through helm-controller's status. */
export class Attempts {
  #attempt: string | undefined;
  /** The values of that attempt, if known. */
  #values: string | undefined;
  #pass: { revision: string; values: string } | undefined;

  /** Takes an attempt as given, because it was made before we were responsible. */
  startFrom(attempt: string): void {
    if (attempt !== this.#attempt) this.#values = undefined;
    this.#attempt = attempt;
  }

  passed(inputs: Seen): void {
    this.#pass = { revision: revisionOf(inputs), values: inputs.valuesDigest };
  }

  /** Takes in the release's status. Returns whether it shows a new attempt that the gate did not see. */
  observe(inputs: Seen, chart: ChartIdentity): boolean {
    const attempt = attemptOf(inputs.release);
    const [before, valuesBefore] = [this.#attempt, this.#values];
    this.startFrom(attempt);
    if (before === undefined || before === attempt || !hasAttempted(inputs.release, chart)) return false;

    // Helm has new values, and the last pass was with the old ones.
    const otherValues = this.#pass?.values === valuesBefore && before.split(' ').at(-1) !== attempt.split(' ').at(-1);
    const pass = this.#pass?.revision === revisionOf(inputs) && !otherValues ? this.#pass : undefined;
    this.#values = pass?.values ?? inputs.valuesDigest;
    return !pass;
  }

  standing(inputs: Seen, chart: ChartIdentity): Standing {
    const { release, valuesDigest } = inputs;
    if (this.#pass?.revision === revisionOf(inputs) && this.#pass.values === valuesDigest) return 'reached';
    if (!hasAttempted(release, chart)) return 'behind';
    if (!release.spec.valuesFrom?.length || this.#values === valuesDigest) return 'reached';
    return this.#values === undefined ? 'unsure' : 'behind';
  }
}
