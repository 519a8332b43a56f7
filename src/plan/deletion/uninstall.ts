// Decides whether Helm deletes a CRD, and whether a release is held to prevent an uninstall that would.
import type { Exclusion } from '../../chart/exclusion.ts';
import { hasKeepPolicy, isHook, RESOURCE_POLICY } from '../../crd/marks.ts';
import type { Marks } from '../../crd/types.ts';
import type { ReleaseConfig } from '../../flux/annotations.ts';
import type { Deletion, Facts } from '../facts.ts';
import type { Intent } from '../intent.ts';

type NamedCrd = Marks & { readonly name: string };

/** What stops Helm from deleting a CRD: `helm.sh/resource-policy: keep`, or the sidecar, which sets that in time. */
export type Protection = 'keep' | 'sidecar';

/** How a templated CRD leaves its release. `config` is absent if the CRD lacks the release's labels. */
export type Removal =
  | { readonly action: 'uninstall' }
  | { readonly action: 'upgrade'; readonly live: Marks; readonly config?: Pick<ReleaseConfig, 'policy' | 'exclusion'> };

/** Returns undefined if Helm deletes the CRD, with all its objects. `inManifest` is the copy that Helm has stored. */
export function protectionOf(inManifest: NamedCrd, removal: Removal): Protection | undefined {
  // An uninstall goes by its manifest, whatever the live CRD says. It trims the policy and ignores its case.
  if (removal.action === 'uninstall')
    return inManifest.annotations?.[RESOURCE_POLICY]?.trim().toLowerCase() === 'keep' ? 'keep' : undefined;
  // An upgrade goes by the live CRD, and takes only the exact word (helm: pkg/kube/client.go).
  if (hasKeepPolicy(removal.live)) return 'keep';
  const { policy, exclusion } = removal.config ?? {};
  const sidecarWrites = policy === 'CreateReplace' || policy === 'Create';
  return sidecarWrites && exclusion?.match(inManifest.name) === undefined ? 'sidecar' : undefined;
}

/**
 * Returns those of a release's templated CRDs that an uninstall deletes. A hook is not in Helm's manifest, and an
 * excluded CRD is not the sidecar's concern.
 */
export function deletedByUninstall<T extends NamedCrd>(templated: readonly T[], exclusion?: Exclusion): T[] {
  const inManifest = templated.filter((crd) => !isHook(crd) && exclusion?.match(crd.name) === undefined);
  return inManifest.filter((crd) => !protectionOf(crd, { action: 'uninstall' }));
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
