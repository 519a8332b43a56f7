// Decides what becomes of a CRD that leaves a release: Helm has deployed it from a template, and the next revision of
// the release no longer renders it.
import { originOf } from '../crd/marks.ts';
import type { Marks } from '../crd/types.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { Intent } from './intent.ts';
import type { CommandResult } from './result.ts';
import { deletedByUninstall, protectionFromUpgrade, type Protection } from './uninstall.ts';

export interface LeavingCrd {
  readonly name: string;
  readonly kind: string;
  /** helm-controller uninstalls the release and installs it again, instead of upgrading it. */
  readonly byUninstall: boolean;
  /** Undefined if Helm deletes the CRD. */
  readonly protection: Protection | undefined;
  /** The objects that are deleted with the CRD. They are read only for a CRD without protection. */
  readonly objects?: { readonly count: number; readonly objects: readonly string[] } | { readonly failure: string };
}

/** A CRD as it is in the cluster, and as it is in the manifest that Helm has stored. */
export interface DeployedCrd {
  readonly live: Marks;
  readonly inManifest: Marks & { readonly name: string };
}

/**
 * An uninstall goes by the copy in Helm's manifest, and an upgrade by the live CRD (helm: pkg/kube/client.go). The
 * sidecar marks only a CRD that has the labels of this release.
 */
export function protectionOf(
  { live, inManifest }: DeployedCrd,
  release: Pick<Intent['release'], 'namespace' | 'name'>,
  { policy, exclusion }: Pick<ReleaseConfig, 'policy' | 'exclusion'>,
  byUninstall: boolean,
): Protection | undefined {
  if (byUninstall) return deletedByUninstall([inManifest]).length === 0 ? 'keep' : undefined;
  const origin = originOf(live);
  const isOwned = origin?.namespace === release.namespace && origin.name === release.name;
  return protectionFromUpgrade({ ...live, name: inManifest.name }, { policy: isOwned ? policy : undefined, exclusion });
}

/** A deletion is refused if the CRD has objects, or if they cannot be listed. */
export function leavingResultOf({ objects }: LeavingCrd): CommandResult {
  if (!objects) return 'unchanged';
  return 'failure' in objects || objects.count > 0 ? 'refused' : 'changes';
}
