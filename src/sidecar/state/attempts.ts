// Tracks which chart and values helm-controller has attempted for a release, so that the watch never moves CRDs ahead
// of it. The HelmRelease's status names the generation and the chart. Its digest of the values cannot be recomputed
// without Go's YAML encoder, so the sidecar remembers its own digest of them.
import { attemptOf, hasAttempted, type ChartIdentity } from '../../flux/release.ts';
import type { ReleaseInputs } from '../../observe/cluster/inputs.ts';
import type { AttemptStatus } from '../../plan/release/write-permission.ts';

export interface Attempts {
  /** The last attempt that the status has shown, as `attemptOf` spells it. */
  readonly last?: string;
  /** The sidecar's digest of the values of that attempt, if known. */
  readonly values?: string;
  /** The revision and the values that the gate last let through. */
  readonly pass?: { readonly revision: string; readonly values: string };
}

export type AttemptInputs = Pick<ReleaseInputs, 'valuesDigest' | 'artifact' | 'release'>;

const revisionOf = ({ release, artifact }: AttemptInputs): string =>
  `${release.metadata.generation ?? 0} ${artifact.digest ?? ''}`;

/** Accepts an attempt without asking whether it passed the gate, because the sidecar was not responsible for it. */
export const startFrom = (attempts: Attempts, last: string): Attempts =>
  last === attempts.last ? attempts : { last, pass: attempts.pass };

export const afterPass = (attempts: Attempts, inputs: AttemptInputs): Attempts => ({
  ...attempts,
  pass: { revision: revisionOf(inputs), values: inputs.valuesDigest },
});

/** Updates the attempts from the release's status. `unseen` means that a new attempt did not pass the gate. */
export function afterStatus(
  before: Attempts,
  inputs: AttemptInputs,
  chart: ChartIdentity,
): { attempts: Attempts; unseen: boolean } {
  const last = attemptOf(inputs.release);
  if (before.last === undefined || before.last === last || !hasAttempted(inputs.release, chart))
    return { attempts: startFrom(before, last), unseen: false };
  // An attempt ends in Helm's digest of the values. If that has changed and the gate saw only the old values, the gate
  // was bypassed.
  const otherValues = before.pass?.values === before.values && before.last.split(' ').at(-1) !== last.split(' ').at(-1);
  const pass = before.pass?.revision === revisionOf(inputs) && !otherValues ? before.pass : undefined;
  return { attempts: { ...before, last, values: pass?.values ?? inputs.valuesDigest }, unseen: !pass };
}

export function attemptStatusOf(
  { pass, values }: Attempts,
  inputs: AttemptInputs,
  chart: ChartIdentity,
): AttemptStatus {
  const { release, valuesDigest } = inputs;
  if (pass?.revision === revisionOf(inputs) && pass.values === valuesDigest) return 'reached';
  if (!hasAttempted(release, chart)) return 'behind';
  if (!release.spec.valuesFrom?.length || values === valuesDigest) return 'reached';
  return values === undefined ? 'unsure' : 'behind';
}
