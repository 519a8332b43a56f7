// One release in OLD and in NEW, and how helm-controller gets from the one to the other.
import { helmNamesOf, reinstallCause } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { RepoObject } from '../repo/objects.ts';
import type { Side } from './sides.ts';

export interface ReleaseChange {
  /** `NAMESPACE/NAME`. Undefined for two charts, of which NEW then counts as the next version. */
  readonly key?: string;
  readonly before?: Side;
  readonly after?: Side;
  /** The object whose pruning deletes the HelmRelease, so that Helm uninstalls OLD. It may be the HelmRelease itself. */
  readonly prunedWith?: RepoObject;
}

/** A chart in the repo may change without a new version in its Chart.yaml, so the contents are compared. */
export const isSameChart = (a: Side, b: Side): boolean =>
  a.origin === b.origin || Buffer.from(a.origin).equals(Buffer.from(b.origin));

/** The status that the HelmRelease has once Helm has deployed OLD. */
export function statusAfter(before: Side, after: Side, isNextVersion: boolean): HelmRelease['status'] {
  const { release, identity } = before;
  const { helmName: name, helmNamespace: namespace } = helmNamesOf(release);
  const isEdited = identity.version === after.identity.version && !isSameChart(before, after);
  const chartVersion = isNextVersion || isEdited ? '' : identity.version;
  return {
    storageNamespace: release.spec.storageNamespace || release.metadata.namespace,
    history: [{ name, namespace, version: 1, status: 'deployed', chartName: identity.name, chartVersion }],
  };
}

/** Tells whether Helm uninstalls OLD, either with its HelmRelease or to install it again under a changed name. */
export function isOldUninstalled({ before, after, prunedWith }: ReleaseChange): boolean {
  if (!before || !after || prunedWith) return prunedWith !== undefined;
  const release = { ...after.release, status: statusAfter(before, after, false) };
  return reinstallCause(release, after.identity.name) !== undefined;
}
