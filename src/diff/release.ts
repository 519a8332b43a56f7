import type { ChartObject } from '../chart/collect.ts';
import { compareVersions } from '../chart/versions.ts';
import { isKept } from '../crd/marks.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { ReleaseChart, CollectedCrds } from '../observe/collector.ts';
import { planOffline } from '../observe/checkout/checkout-source.ts';
import { isSkip } from '../plan/verdict.ts';
import type { ObjectIndex } from '../repo/objects.ts';
import { planOutcome } from '../report/outcome.ts';
import { risksOf } from '../report/wording.ts';
import { affectedObjects, manifestsOf } from './objects.ts';
import { worstResult, type ReleaseView } from '../cli/diff/view.ts';
import { planView } from '../report/plan-view.ts';

/** A release's chart in OLD or in NEW, with its CRDs. */
export interface Side extends ReleaseChart, CollectedCrds {
  readonly config: ReleaseConfig;
  /** Why some of its values are not known. */
  readonly unknownValues?: readonly string[];
}

export interface Comparing {
  /** Undefined for two charts, of which NEW then counts as the next version. */
  readonly key?: string;
  readonly before?: Side;
  readonly after?: Side;
  /** The CRDs that any changed release has in OLD, and the names of those that one has in NEW. */
  readonly earlier: ReadonlyMap<string, ChartObject>;
  readonly later: ReadonlySet<string>;
  readonly objectIndex: ObjectIndex;
}

const isInstalled = ({ status }: ChartObject): boolean => status === 'included' || status === 'hook';

/** By name. Of two copies, the one that is written. */
export const crdsOf = (side: Side | undefined): Map<string, ChartObject> =>
  new Map(
    side?.entries
      .filter(isInstalled)
      .toSorted((a, b) => Number(a.status === 'included') - Number(b.status === 'included'))
      .map((entry) => [entry.manifest.name, entry]),
  );

const chartOf = (side: Side | undefined): ReleaseView['from'] =>
  side ? { name: side.identity.name, version: side.identity.version } : null;

/** What becomes of the CRDs that the release no longer brings. */
function leftBehind({ before, after, later }: Comparing, templates: boolean): { deleted: string[]; notes: string[] } {
  const isExcluded = (name: string): boolean => after?.config.exclusion.match(name) !== undefined;
  const gone = [...crdsOf(before)].filter(
    ([name, { templated }]) => !later.has(name) && !isExcluded(name) && (templates || !templated),
  );
  const deleted = gone.flatMap(([name, { templated, status, manifest }]) =>
    templated && status === 'included' && !isKept(manifest) ? [name] : [],
  );
  const deletion = after
    ? '. Helm deletes it with all its objects, unless the sidecar runs and the release has crds.policy'
    : '. The uninstall deletes it with all its objects. To keep it, deploy helm.sh/resource-policy: keep on it first';
  const fate = (name: string): string => (deleted.includes(name) ? deletion : ', and stays in the cluster');
  return { deleted, notes: gone.map(([name]) => `${name} is no longer installed${fate(name)}`) };
}

function unknownValues({ before, after }: Comparing): string[] {
  const sides = [before, after].flatMap((side) => side ?? []);
  const mayMatter = sides.some(
    ({ mayTemplate, entries, chart }) =>
      mayTemplate || entries.some(({ chart: owner }) => owner !== chart.metadata.name),
  );
  const effect = mayMatter ? 'They may switch CRDs on or off' : 'No CRD of this chart depends on values';
  return [...new Set(sides.flatMap((side) => side.unknownValues ?? []))].map(
    (cause) => `${cause}, so those values are left out. ${effect}`,
  );
}

export async function compareRelease(comparing: Comparing): Promise<ReleaseView> {
  const { key, before, after, earlier, objectIndex } = comparing;
  // With one side unrendered, the other's templated CRDs would look added or removed.
  const failure = after?.renderFailure ?? before?.renderFailure;
  const { deleted, notes: gone } = leftBehind(comparing, !failure && after?.config.templates !== 'ignore');
  // Such a failure is not known to be the chart's, as when helm is missing.
  const least = failure?.lasting === false ? 'error' : deleted.length > 0 ? 'changes' : 'unchanged';
  const notes = [
    ...(failure
      ? [`Templated CRDs are not compared. In ${after?.renderFailure ? 'NEW' : 'OLD'}, ${failure.message}`]
      : []),
    ...gone,
    ...unknownValues(comparing),
    ...(after?.config.problems ?? []),
  ];
  const common = { release: key ?? null, from: chartOf(before), to: chartOf(after), compared: !failure };
  if (!after) return { ...common, result: least, crds: [], objects: [], deleted, notes };

  const own = crdsOf(before);
  const entries = after.entries.filter(({ templated }) => !failure || !templated);
  const isOlder = (compareVersions(after.identity.version, before?.identity.version ?? '') ?? 0) < 0;
  const { plan, fits } = await planOffline(
    after,
    { ...after, entries },
    {
      live: (name) => own.get(name) ?? earlier.get(name),
      manifests: (crd) => manifestsOf(objectIndex, crd),
      goesBack: key !== undefined && isOlder && after.identity.name === before?.identity.name,
    },
  );
  const { result, crds } = planView(key, planOutcome(plan, after.release, { ...after.config, problems: [] }), plan);
  const kept = new Set(plan.crds.filter(({ verdict }) => isSkip(verdict, 'older')).map(({ name }) => name));
  const affected = fits.filter(({ copy }) => !kept.has(copy.name)).map((fit) => affectedObjects(fit, objectIndex));
  const objects = affected.flatMap((found) => found.objects);
  return {
    ...common,
    result: objects.length > 0 ? 'refused' : worstResult([result, least]),
    // A plan has none for a change that it refuses, and a reviewer wants to see all of it.
    crds: crds.map((crd) => {
      const refused = crd.action === 'refused' && plan.crds.find(({ name }) => name === crd.name);
      return refused ? { ...crd, risks: risksOf(refused) } : crd;
    }),
    objects,
    deleted,
    notes: [...notes, ...affected.flatMap((found) => found.notes)],
  };
}
