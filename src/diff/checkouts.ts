// Compares two checkouts. A release with `spec.kubeConfig` deploys to another cluster, which has its own inventory.
import { asObject, asString, type Json } from '../json.ts';
import type { ChangedRelease, Changes } from '../repo/changes/changes.ts';
import { ObjectIndex } from '../repo/objects.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { compareCluster, type ClusterChanges, type ClusterContext } from './cluster.ts';
import { withObjects } from './comparison.ts';
import { withDeletedObjects } from './deleted-objects.ts';
import { renderOwnedObjects } from './owned-objects.ts';
import { diffView } from './result.ts';
import { SideLoader, type RenderOptions } from './sides.ts';
import type { DiffView } from './types.ts';

const FLUX_CLUSTER = '';

/** Kustomizations apply nothing to the cluster of a release with `spec.kubeConfig`. */
const NOTHING_APPLIED = {
  kustomizations: [],
  objectIndex: new ObjectIndex(),
  oldObjectIndex: new ObjectIndex(),
  unread: [],
};

/** Names the cluster of the release `NAMESPACE/NAME` after the Secret or ConfigMap that leads to it. */
function clusterOf(key: string, kubeConfig: unknown): string {
  if (!kubeConfig) return FLUX_CLUSTER;
  const { secretRef, configMapRef } = asObject(kubeConfig as Json);
  return `${key.replace(/\/.*/, '')}/${asString(asObject(secretRef ?? configMapRef).name)}`;
}

function clusterOfChanged({ key, before, after, targetsOtherCluster }: ChangedRelease): string {
  const inputs = [after, before].find((side) => side !== undefined && 'release' in side);
  return clusterOf(key, targetsOtherCluster && (inputs?.release.spec.kubeConfig ?? {}));
}

function changesByCluster(changes: Changes): ClusterChanges[] {
  const changed = Map.groupBy(changes.releases, clusterOfChanged);
  const unchanged = Map.groupBy(changes.unchanged, ([key, { object }]) => clusterOf(key, object.spec.kubeConfig));
  return [...new Set([FLUX_CLUSTER, ...changed.keys()])].map((cluster) => ({
    ...changes,
    ...(cluster !== FLUX_CLUSTER && NOTHING_APPLIED),
    releases: changed.get(cluster) ?? [],
    unchanged: new Map(unchanged.get(cluster)),
  }));
}

async function compareClusters(changes: Changes, context: ClusterContext): Promise<DiffView> {
  const clusters = [];
  for (const cluster of changesByCluster(changes)) {
    const compared = await compareCluster(cluster, context);
    if (compared) clusters.push(compared);
    else if (changes.withUnchangedSources) return compareClusters(await changes.withUnchangedSources(), context);
  }
  const findings = {
    objectsChecked: clusters.reduce((sum, { objectsChecked }) => sum + objectsChecked, 0),
    notChecked: clusters.flatMap(({ notChecked }) => notChecked),
    releases: withObjects(clusters.flatMap(({ releases }) => releases)),
    kustomizations: withObjects(clusters.flatMap(({ kustomizations }) => kustomizations)),
    notRendered: clusters.flatMap(({ notRendered }) => notRendered),
    notRead: clusters.flatMap(({ notRead }) => notRead),
    unchanged: changes.unchanged.size,
    notFollowed: changes.problems.map(({ subject, message, isError }) => ({
      subject: restoreVariables(subject),
      message: restoreVariables(message),
      error: isError,
    })),
  };
  return diffView(withDeletedObjects(findings, changes));
}

export async function compareCheckouts(
  changes: Changes,
  options: RenderOptions,
  startProgress: ClusterContext['startProgress'],
): Promise<DiffView> {
  const loader = new SideLoader(options);
  const withRendered = await changes.withRenderedObjects?.((release) => renderOwnedObjects(release, loader));
  return compareClusters(withRendered ?? changes, { loader, options, startProgress });
}
