// Decides which CRDs an uninstall would delete, and whether a release is held to prevent that.
import type { Exclusion } from '../chart/exclusion.ts';
import { hasKeepPolicy, isHook, RESOURCE_POLICY } from '../crd/marks.ts';
import type { Marks } from '../crd/types.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { Deletion, Facts } from './facts.ts';
import type { Intent } from './intent.ts';

type NamedCrd = Marks & { readonly name: string };

/** An uninstall trims the policy and ignores its case. An upgrade takes only the exact word. */
const isKeptOnUninstall = ({ annotations }: Marks): boolean =>
  annotations?.[RESOURCE_POLICY]?.trim().toLowerCase() === 'keep';

/** What stops Helm from deleting a CRD: `helm.sh/resource-policy: keep`, or the sidecar, which sets that in time. */
export type Protection = 'keep' | 'sidecar';

type Guard = Pick<ReleaseConfig, 'policy' | 'exclusion'>;

/**
 * What stops Helm's upgrade from deleting a CRD that the chart no longer renders. Under a policy that writes, the
 * sidecar first marks the CRD to be kept, unless `crds.exclude` names it.
 */
export function protectionFromUpgrade(crd: NamedCrd, { policy, exclusion }: Guard): Protection | undefined {
  if (hasKeepPolicy(crd)) return 'keep';
  const sidecarWrites = policy === 'CreateReplace' || policy === 'Create';
  return sidecarWrites && exclusion.match(crd.name) === undefined ? 'sidecar' : undefined;
}

/** Which of the templated CRDs that a chart no longer renders Helm's upgrade deletes. A hook is left alone. */
export const deletedByUpgrade = <T extends NamedCrd>(dropped: readonly T[], guard: Guard): T[] =>
  dropped.filter((crd) => !isHook(crd) && !protectionFromUpgrade(crd, guard));

/**
 * Which of a release's templated CRDs an uninstall deletes, with all their objects. Helm goes by the copies in its
 * manifest, whatever the live CRDs say, and a hook is not in that manifest. An excluded CRD is not the sidecar's concern.
 */
export function deletedByUninstall<T extends NamedCrd>(templated: readonly T[], exclusion?: Exclusion): T[] {
  return templated.filter((crd) => !isKeptOnUninstall(crd) && !isHook(crd) && exclusion?.match(crd.name) === undefined);
}

/** Why an uninstall may be near: a changed name makes helm-controller reinstall, or a failure would be remediated. */
export type UninstallCause = 'reinstall' | 'remediation';

const mayDeleteObjects = (deletion: Deletion | undefined): boolean =>
  deletion?.inUse !== undefined || deletion?.failure !== undefined;

/**
 * The uninstall for which the release is held, if any. A remediation must be held in advance, because helm-controller
 * does not come to the gate between a failure and its remediation.
 */
export function uninstallHold(
  { uninstall, remediation }: Facts,
  { lossAccepted, policy }: Intent,
): UninstallCause | undefined {
  if (lossAccepted || policy === 'Skip') return undefined;
  if (uninstall?.reinstall && mayDeleteObjects(uninstall)) return 'reinstall';
  return mayDeleteObjects(remediation) ? 'remediation' : undefined;
}
