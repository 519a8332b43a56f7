// Searches the charts of the unchanged releases for the CRDs of some API groups. The likeliest charts come first, and
// the cache remembers each chart's groups, so that a later run loads only the chart that it needs.
import type { ChartObject } from '../../chart/collect.ts';
import { mapConcurrently } from '../../concurrency.ts';
import { labelOf } from '../../flux/references.ts';
import { readProblemOf, type ReadProblem } from '../../repo/problems.ts';
import { readCacheFile, writeCacheFile } from '../../repo/pull/cache.ts';
import { labelOfChart } from '../../repo/releases/chart-fetcher.ts';
import type { ReleaseInputs } from '../../repo/releases/releases.ts';
import { ANY_GROUP, crdGroupsIn, crdGroupsOf } from './chart-text.ts';
import type { Cluster } from './cluster.ts';
import { chartKeyOf, crdsOf, withTemplates, type SideLoader } from './sides.ts';

const recall = async (digest: string): Promise<string[] | undefined> =>
  (await readCacheFile(`crd-groups/${digest}`))?.toString().split('\n');

/** The groups are stored under the chart's address too. An address may come to mean another chart, so that is only a hint. */
async function groupsOf(inputs: ReleaseInputs, loader: SideLoader): Promise<string[]> {
  const digest = await loader.digestOfChart(inputs.chart);
  let groups = await recall(digest);
  if (!groups) {
    groups = crdGroupsOf((await loader.fetch(inputs)).chart);
    for (const name of new Set([digest, chartKeyOf(inputs.chart)]))
      await writeCacheFile(`crd-groups/${name}`, groups.join('\n'));
  }
  return [...groups, ...crdGroupsIn(JSON.stringify(inputs.values))];
}

async function likelihoodOf(label: string, { chart }: ReleaseInputs, wanted: readonly string[]): Promise<number> {
  const hint = await recall(chartKeyOf(chart));
  if (hint?.some((group) => wanted.includes(group))) return 4;
  if (hint && !hint.includes(ANY_GROUP)) return -1;
  // The CRDs of `postgresql.cnpg.io` come with `cnpg-system/operator`, and many others with a chart of that sort of name.
  const names = `${label} ${labelOfChart(chart)}`;
  const words = wanted.flatMap((group) => group.split('.').slice(0, -1));
  return (words.some((word) => names.includes(word)) ? 2 : 0) + (/crd|operator|stack/.test(names) ? 1 : 0);
}

/**
 * Returns the problems of the releases that could not be searched. `wantedGroups` is asked again after each shipper that
 * is found, and the search ends once no group is wanted.
 */
export async function searchForShippers(
  { unchanged, earlier, later }: Cluster,
  loader: SideLoader,
  wantedGroups: () => readonly string[],
  onShipper: (release: string, crds: readonly ChartObject[]) => void,
): Promise<ReadProblem[]> {
  let wanted = [...new Set(wantedGroups())];
  if (wanted.length === 0) return [];
  const apis = earlier.apis(later);
  const releases = await Promise.all(
    unchanged.flatMap(({ object, inputs }) => {
      const label = labelOf(object);
      if ('subject' in inputs) return [];
      return likelihoodOf(label, inputs, wanted).then((likelihood) => ({ label, inputs, likelihood }));
    }),
  );
  const problems: ReadProblem[] = [];
  async function search(label: string, inputs: ReleaseInputs): Promise<void> {
    const groups = wanted.length > 0 ? await groupsOf(inputs, loader) : [];
    if (!wanted.some((group) => groups.includes(group) || groups.includes(ANY_GROUP))) return;
    const side = await loader.collect(withTemplates(await loader.fetch(inputs)), apis);
    // Under this policy the sidecar only reports, so the cluster does not get the CRDs in crds/.
    const crds = [...crdsOf(side).values()].filter(({ templated }) => templated || side.config.policy !== 'Skip');
    onShipper(label, crds);
    wanted = [...new Set(wantedGroups())];
    if (side.renderFailure) problems.push(readProblemOf(label, side.renderFailure.message));
  }
  // A likely chart is usually the right one, so the others wait for it.
  const byLikelihood = Map.groupBy(releases, ({ likelihood }) => likelihood);
  for (const [, alike] of [...byLikelihood].sort(([a], [b]) => b - a))
    await mapConcurrently(alike, ({ label, inputs }) =>
      search(label, inputs).catch((error: unknown) => void problems.push(readProblemOf(label, error))),
    );
  return problems.sort((a, b) => a.subject.localeCompare(b.subject));
}

/** Searches as `searchForShippers` does, and adds the CRDs that it finds to both states. */
export const addShippers = (
  cluster: Cluster,
  loader: SideLoader,
  wantedGroups: () => readonly string[],
): Promise<ReadProblem[]> =>
  searchForShippers(cluster, loader, wantedGroups, (release, crds) => {
    const unknownInOld = crds.filter(({ manifest }) => !cluster.earlier.copyOf(manifest.name));
    cluster.earlier.addCrds(unknownInOld, release);
    cluster.later.addCrds(crds, release);
  });
