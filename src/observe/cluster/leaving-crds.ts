// Reads which CRDs would leave a release, and the objects that Helm would delete with them. The sidecar's own plan has
// no place for those, because the sidecar protects them in every release that it guards.
import { mapConcurrently } from '../../concurrency.ts';
import { helmReleaseOf, isHook, originOf } from '../../crd/marks.ts';
import { ObjectTally } from '../../crd/object-tally.ts';
import type { CrdSpec, LiveCrd, Marks } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { ApiError, hasStatus, unlessForbidden } from '../../errors.ts';
import type { ReleaseConfig } from '../../flux/annotations.ts';
import { readHelmRecord } from '../../flux/helm-storage.ts';
import { isInstalled, reinstallCause, releaseKey } from '../../flux/release.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, customResourcePath, keyOf, type KubeObject } from '../../kube/objects.ts';
import type { LeavingCrd } from '../../plan/deletion/leaving.ts';
import { protectionOf } from '../../plan/deletion/uninstall.ts';
import type { CollectedCrds } from '../collector.ts';
import { crdsForHelmManifest } from '../uninstall.ts';
import type { ChartReader, ClusterChart } from './charts.ts';
import { listOwned } from './live-crds.ts';
import { describeListFailure } from './stored-objects.ts';

export interface LeavingCrds {
  readonly crds: readonly LeavingCrd[];
  /** The chart could not be rendered, and Helm would delete one of the release's CRDs if the chart no longer had it. */
  readonly isUnknown: boolean;
}

/** Helm's record is a Secret. For a user who may not read it, the marks that Helm has put on the live CRDs stand in. */
async function readDeployed(
  charts: ChartReader,
  { release, target: { client } }: ClusterChart,
  byUninstall: boolean,
): Promise<(Marks & { readonly name: string })[]> {
  try {
    const record = await readHelmRecord(client, release, byUninstall ? 'latest' : 'deployed');
    return await charts.inManifest(record?.manifest ?? '');
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    const owned = (await listOwned(client, release.metadata).catch(unlessForbidden)) ?? [];
    return owned.filter((crd) => helmReleaseOf(crd) && !isHook(crd));
  }
}

/** Names the CRDs of Helm's next manifest, which has no hooks. Returns undefined if the chart cannot be rendered. */
async function readRenderedNames(collected: CollectedCrds): Promise<string[] | undefined> {
  if (collected.renderFailure) return undefined;
  const rendered = collected.mayTemplate ? collected.objects : (await collected.render())?.crds;
  return rendered && crdsForHelmManifest(rendered).map(({ name }) => name);
}

async function tallyObjects(client: KubeClient, spec: CrdSpec): Promise<LeavingCrd['objects']> {
  const via = nearestServed(spec);
  if (!via) return { failure: 'its objects cannot be listed, since no version is served' };
  const path = customResourcePath(spec, via);
  const tally = new ObjectTally(() => '');
  try {
    for await (const { items } of client.pages<KubeObject>(path, { accept: METADATA_LIST }))
      for (const { metadata } of items ?? []) tally.add({}, metadata);
  } catch (error) {
    if (error instanceof ApiError) return { failure: describeListFailure(error, spec, client) };
    throw error;
  }
  return tally.groups[0] ?? { count: 0, objects: [] };
}

/** `config` has the policy that the release really has, and not the one that the rest of the plan assumes. */
export async function readLeavingCrds(
  charts: ChartReader,
  chart: ClusterChart,
  collected: CollectedCrds,
  config: Pick<ReleaseConfig, 'policy' | 'exclusion'>,
): Promise<LeavingCrds> {
  const { release, identity, target } = chart;
  const byUninstall = reinstallCause(release, identity.name) !== undefined;
  const deployed = isInstalled(release) ? await readDeployed(charts, chart, byUninstall) : [];
  const rendered = deployed.length > 0 ? await readRenderedNames(collected) : [];
  // The gate holds an uninstall that would lose objects, unless the policy is Skip. Then every CRD is at stake.
  const staying = byUninstall && config.policy === 'Skip' ? [] : rendered;

  const found = await mapConcurrently(
    deployed.filter(({ name }) => !staying?.includes(name)),
    async (inManifest): Promise<LeavingCrd[]> => {
      const { name } = inManifest;
      const live = await target.client.find<LiveCrd>(crdPath(name));
      if (!live) return [];
      const origin = originOf(live.metadata);
      const isOwned = origin !== undefined && keyOf(origin) === releaseKey(release);
      const upgrade = { action: 'upgrade', live: live.metadata, config: isOwned ? config : undefined } as const;
      const protection = protectionOf(inManifest, byUninstall ? { action: 'uninstall' } : upgrade);
      if (protection && rendered?.includes(name)) return [];
      const objects = protection || !staying ? undefined : await tallyObjects(target.client, live.spec);
      return [{ name, kind: live.spec.names.kind, byUninstall, protection, objects }];
    },
  );
  const crds = found.flat();
  return staying ? { crds, isUnknown: false } : { crds: [], isUnknown: crds.some(({ protection }) => !protection) };
}
