// Reads the releases that `plan CHART` may be meant for. likely-release.ts chooses among them.
import type { ChartObject } from '../../chart/collect.ts';
import { mapConcurrently } from '../../concurrency.ts';
import { hasStatus } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { METADATA } from '../../kube/client.ts';
import { crdPath, type KubeObject } from '../../kube/objects.ts';
import { unlessForbidden } from '../cluster-flags.ts';
import { ownersOf, type Candidate } from './likely-release.ts';

/** Lists the HelmReleases that deploy to this cluster. The list is empty if the user may not read it. */
export async function readLocalReleases(api: FluxApi): Promise<Candidate[]> {
  const path = await api.path('HelmRelease');
  const pages = path && (await Array.fromAsync(api.client.pages<HelmRelease>(path)).catch(unlessForbidden));
  return (pages || [])
    .flatMap(({ items }) => items ?? [])
    .map((release) => parseHelmRelease(release))
    .filter(({ spec }) => !spec.kubeConfig)
    .map((release) => ({ release, crds: [] }));
}

/** Reads the releases that own one of the chart's CRDs. */
export async function readOwners(api: FluxApi, objects: readonly ChartObject[]): Promise<Candidate[]> {
  const crds = await mapConcurrently(
    objects.filter(({ status }) => status === 'included' || status === 'excluded'),
    async ({ manifest, templated }) => {
      const live = await api.client.find<KubeObject>(crdPath(manifest.name), { accept: METADATA });
      return live ? [{ marks: live.metadata, shipped: manifest, templated }] : [];
    },
  );
  const owners = await mapConcurrently(ownersOf(crds.flat()), async (owner) => {
    if (!owner.isFlux) return [owner];
    if (!(await api.path('HelmRelease'))) return [];
    const release = await api.release(releaseKey(owner.release)).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      return owner.release;
    });
    return release ? [{ ...owner, release }] : [];
  });
  return owners.flat();
}

/** Returns undefined if the HelmRelease does not exist, or if the user may not read it. */
export async function findRelease(api: FluxApi, key: string): Promise<HelmRelease | undefined> {
  return (await api.path('HelmRelease')) ? api.release(key).catch(unlessForbidden) : undefined;
}
