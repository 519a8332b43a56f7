// Searches the charts of the unchanged releases for the CRDs of some API groups. The likeliest charts come first, and
// the cache remembers each chart's groups, so that a later run loads only the chart that it needs.
import { CRD_KIND } from '../chart/collect.ts';
import type { Chart } from '../chart/load.ts';
import type { ApiKind } from '../chart/manifests.ts';
import { mayReadCrdFiles } from '../chart/render/file-reads.ts';
import { chartsOf } from '../chart/render/rendered.ts';
import { mapConcurrently } from '../concurrency.ts';
import { isSkippedByFlux } from '../repo/objects.ts';
import { readProblemOf } from '../repo/problems.ts';
import { readCacheFile, writeCacheFile } from '../repo/pull/cache.ts';
import { labelOfChart } from '../repo/releases/chart-fetcher.ts';
import type { ReleaseInputs, RepoRelease } from '../repo/releases/releases.ts';
import { chartKeyOf, withTemplates, type Side, type SideLoader } from './sides.ts';
import type { DiffView } from './types.ts';

export interface ShipperSearch {
  /** The search ends as soon as no API group is wanted. */
  readonly wantedGroups: () => readonly string[];
  readonly onShipper: (key: string, side: Side) => void;
  /** The APIs that a chart's templates find in the cluster. */
  readonly apis: readonly ApiKind[];
}

/** Stands for the groups of CRDs that only a render would show. */
const ANY_GROUP = '*';
const GROUP_FIELD = /\bgroup\\?["']?:\s*\\?["']?([\w-]+\.[\w.-]+)/g;

/** Lists the API groups of a text that mentions CRDs. It may list too many, since a schema can have a `group` too. */
function groupsIn(text: Buffer | string): string[] {
  if (!text.includes(CRD_KIND)) return [];
  const groups = [...text.toString().matchAll(GROUP_FIELD)].map(([, group = '']) => group);
  return groups.length === 0 || /\bgroup: *["']?[\w.-]*\{\{/.test(text.toString()) ? [ANY_GROUP] : groups;
}

/** Lists the API groups of the CRDs that a chart could ship with any values, without parsing or rendering it. */
export function crdGroupsOf(chart: Chart): string[] {
  const charts = [...chartsOf(chart)];
  const values = JSON.stringify(charts.map((part) => part.values));
  const files = charts.flatMap(({ crdFiles, templates }) => [...crdFiles, ...templates]);
  const groups = [...files.map(({ data }) => data), values].flatMap(groupsIn);
  return mayReadCrdFiles(charts, values) ? [ANY_GROUP, ...new Set(groups)] : [...new Set(groups)];
}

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
  return [...groups, ...groupsIn(JSON.stringify(inputs.values))];
}

async function likelihoodOf(key: string, { chart }: ReleaseInputs, wanted: readonly string[]): Promise<number> {
  const hint = await recall(chartKeyOf(chart));
  if (hint?.some((group) => wanted.includes(group))) return 4;
  if (hint && !hint.includes(ANY_GROUP)) return -1;
  // The CRDs of `postgresql.cnpg.io` come with `cnpg-system/operator`, and many others with a chart of that sort of name.
  const names = `${key} ${labelOfChart(chart)}`;
  const words = wanted.flatMap((group) => group.split('.').slice(0, -1));
  return (words.some((word) => names.includes(word)) ? 2 : 0) + (/crd|operator|stack/.test(names) ? 1 : 0);
}

/** Returns the releases whose charts could not be searched. */
export async function searchForShippers(
  unchanged: ReadonlyMap<string, RepoRelease>,
  loader: SideLoader,
  { wantedGroups, onShipper, apis }: ShipperSearch,
): Promise<DiffView['notRendered']> {
  const wanted = wantedGroups();
  if (wanted.length === 0) return [];
  const releases = await Promise.all(
    [...unchanged].flatMap(([key, { object, inputs }]) =>
      'subject' in inputs || isSkippedByFlux(object)
        ? []
        : likelihoodOf(key, inputs, wanted).then((likelihood) => ({ key, inputs, likelihood })),
    ),
  );
  async function search(key: string, inputs: ReleaseInputs): Promise<string | undefined> {
    const groups = await groupsOf(inputs, loader);
    if (!wantedGroups().some((group) => groups.includes(group) || groups.includes(ANY_GROUP))) return undefined;
    const side = await loader.collect(withTemplates(await loader.fetch(inputs)), apis);
    // Under this policy the sidecar only reports, so the cluster does not get the CRDs in crds/.
    const objects = side.objects.filter(({ templated }) => templated || side.config.policy !== 'Skip');
    onShipper(key, { ...side, objects });
    return side.renderFailure?.message;
  }
  const failures: DiffView['notRendered'][number][] = [];
  // A likely chart is usually the right one, so the others wait for it.
  const byLikelihood = Map.groupBy(releases, ({ likelihood }) => likelihood);
  for (const [, alike] of [...byLikelihood].sort(([a], [b]) => b - a))
    await mapConcurrently(alike, async ({ key, inputs }) => {
      if (wantedGroups().length === 0) return;
      const message = await search(key, inputs).catch((error: unknown) => readProblemOf(key, error).message);
      if (message !== undefined) failures.push({ release: key, message });
    });
  return failures.sort((a, b) => a.release.localeCompare(b.release));
}
