import { attemptOf, hasAttempted, type ChartIdentity } from '../../flux/release.ts';
import type { ReleaseInputs } from '../../observe/cluster/inputs.ts';
import type { AttemptStatus } from '../../plan/write-permission.ts';

/**
 * How far helm-controller has come with a release's inputs. The status tells of the spec and the chart. Its digest of
 * the values cannot be recomputed without Go's YAML encoder, so referenced values are followed here.
 */
export interface Attempts {
  readonly last?: string;
  /** The values of the last attempt, if known. */
  readonly values?: string;
  /** What the gate last let through. */
  readonly pass?: { readonly revision: string; readonly values: string };
}

export type Seen = Pick<ReleaseInputs, 'valuesDigest' | 'artifact' | 'release'>;

const revisionOf = ({ release, artifact }: Seen): string =>
  `${release.metadata.generation ?? 0} ${artifact.digest ?? ''}`;

/** Takes an attempt as given, because it was made before we were responsible. */
export const startFrom = (attempts: Attempts, last: string): Attempts =>
  last === attempts.last ? attempts : { last, pass: attempts.pass };

export const afterPass = (attempts: Attempts, inputs: Seen): Attempts => ({
  ...attempts,
  pass: { revision: revisionOf(inputs), values: inputs.valuesDigest },
});

/** Takes in the release's status. `unseen` means a new attempt that did not pass the gate. */
export function afterStatus(
  before: Attempts,
  inputs: Seen,
  chart: ChartIdentity,
): { attempts: Attempts; unseen: boolean } {
  const last = attemptOf(inputs.release);
  if (before.last === undefined || before.last === last || !hasAttempted(inputs.release, chart))
    return { attempts: startFrom(before, last), unseen: false };
  // Helm has new values, and the last pass was with the old ones.
  const otherValues = before.pass?.values === before.values && before.last.split(' ').at(-1) !== last.split(' ').at(-1);
  const pass = before.pass?.revision === revisionOf(inputs) && !otherValues ? before.pass : undefined;
  return { attempts: { ...before, last, values: pass?.values ?? inputs.valuesDigest }, unseen: !pass };
}

export function attemptStatusOf({ pass, values }: Attempts, inputs: Seen, chart: ChartIdentity): AttemptStatus {
  const { release, valuesDigest } = inputs;
  if (pass?.revision === revisionOf(inputs) && pass.values === valuesDigest) return 'reached';
  if (!hasAttempted(release, chart)) return 'behind';
  if (!release.spec.valuesFrom?.length || values === valuesDigest) return 'reached';
  return values === undefined ? 'unsure' : 'behind';
}
