// Renders a release in OLD, in NEW and in its middle states, to find the objects that Helm would delete, and the Flux
// objects and Namespaces that would take others with them. Helm runs only where the chart's text leaves that open.
import { hookEventsIn } from '../chart/render/hooks.ts';
import { chartsOf, mentions } from '../chart/render/rendered.ts';
import { helmNamesOf } from '../flux/release.ts';
import { digestOf, sameJson, type Json, type JsonObject } from '../json.ts';
import { FLUX_API_VERSIONS, type ReleaseToFollow } from '../repo/changes/followed-releases.ts';
import { holdsData } from '../repo/changes/deleted-objects.ts';
import { isNamespace, type OwnedObject } from '../repo/changes/pruning.ts';
import type { Rendering } from '../repo/changes/transition.ts';
import { readProblemOf } from '../repo/checkout.ts';
import { withCommonMetadata } from '../repo/kustomize/after-build.ts';
import { isCustomGroup, isFluxObject, metadataOf } from '../repo/objects.ts';
import { objectsIn, postRender } from './post-render.ts';
import { isOldUninstalled, mixedPairsOf } from './release-change.ts';
import type { ConfiguredChart, Side, SideLoader } from './sides.ts';

const NOTHING: Rendering = { before: [], after: [], middleStates: [], isReinstalled: false };

/** Captures the API group before `/v1` or the like. The lookbehind comes last, which keeps the search linear. */
const API_GROUP = /\/v\d(?<=([a-z\d.-]{1,253})\/v\d)/g;
const BUILT_IN_KIND = /kind"?: *["']?(PersistentVolumeClaim|Namespace)\b/;

const namesFollowedKind = (text: string): boolean =>
  BUILT_IN_KIND.test(text) || text.matchAll(API_GROUP).some(([, group = '']) => isCustomGroup(group));

/** A routine bump changes the tag or the digest of an image, which does not decide what objects there are. */
const withoutImages = (values: JsonObject): string =>
  JSON.stringify(values, (key, value: Json) =>
    /^(image|tag|digest)$/.test(key) && typeof value === 'string' ? '' : value,
  );

/** Returns a digest of all that decides which followed objects a chart renders, or undefined if it can render none. */
export function digestOfInputs({ chart, values, release: { spec } }: ConfiguredChart): string | undefined {
  const charts = [...chartsOf(chart)];
  const templates = charts.flatMap((each) => each.templates).map(({ name, data }) => ({ name, text: data.toString() }));
  const allValues = [values, ...charts.map((each) => each.values)].map(withoutImages);
  const naming = templates.filter(({ text }) => namesFollowedKind(text));
  const isInValues = allValues.some(namesFollowedKind);
  if (naming.length === 0 && !isInValues) return undefined;
  // Any template may render what a partial or the values hold.
  const partials = templates.filter(({ name }) => name.includes('/_'));
  const deciding =
    isInValues || partials.some((partial) => naming.includes(partial)) ? templates : [...naming, ...partials];
  const dependencies = charts.map(({ metadata }) => metadata.dependencies?.map((entry) => ({ ...entry, version: '' })));
  return digestOf([deciding, allValues, dependencies, spec.postRenderers]);
}

/** Returns the followed objects of Helm's manifest, which has no hooks. Undefined if the chart cannot be rendered. */
async function objectsOf(side: Side, loader: SideLoader): Promise<OwnedObject[] | undefined> {
  if (digestOfInputs(side) === undefined) return [];
  const { release } = side;
  const documents = (await side.render())?.documents;
  if (!documents) return undefined;
  const rendered = objectsIn(documents)
    .filter((object) => holdsData(object) || isFluxObject(object) || isNamespace(object))
    .filter((object) => hookEventsIn(metadataOf(object).annotations).length === 0);
  return (await postRender(rendered, release, loader.renderer)).map((object) => ({
    ...object,
    body: withCommonMetadata(object.body, release.spec.commonMetadata),
    namespace: object.namespace || helmNamesOf(release).helmNamespace,
    cluster: release.spec.kubeConfig && digestOf([release.metadata.namespace, release.spec.kubeConfig]),
  }));
}

/** Flux objects in another cluster are for the Flux that runs there, so a change to them cannot be followed. */
const remoteFluxObjectsIn = (objects: readonly OwnedObject[] = []): unknown[] =>
  objects.filter((object) => object.cluster && isFluxObject(object)).map(({ kind, name, spec }) => [kind, name, spec]);

async function render(release: ReleaseToFollow, loader: SideLoader): Promise<Rendering> {
  const { apis, needsAllObjects } = release;
  const [oldChart, newChart] = await Promise.all(
    [release.before, release.after].map(async (inputs) => inputs && loader.fetch(inputs)),
  );
  const isReinstalled = isOldUninstalled({ before: oldChart, after: newChart });
  const rendersFluxObjects = [oldChart, newChart].some((chart) => chart && mentions(chart, FLUX_API_VERSIONS));
  const oldDigest = oldChart && digestOfInputs(oldChart);
  const mayDropObjects = oldDigest && newChart && (isReinstalled || oldDigest !== digestOfInputs(newChart));
  if (!needsAllObjects && !rendersFluxObjects && !mayDropObjects) return NOTHING;

  // NEW is rendered as an install too, because on an upgrade many charts fail unless they can look up their passwords.
  const oldSide = oldChart && loader.collect(oldChart, apis.before);
  const before = oldSide ? await objectsOf(await oldSide, loader) : [];
  if (before?.length === 0 && !needsAllObjects && !rendersFluxObjects) return NOTHING;
  const objectsInNew = async (chart: ConfiguredChart): Promise<OwnedObject[] | undefined> =>
    objectsOf(
      await loader.collect(chart, apis.after, chart.release.spec.upgrade?.preserveValues ? oldSide : undefined),
      loader,
    );
  const after = newChart ? await objectsInNew(newChart) : [];
  // Helm deletes nothing in a middle state that it cannot render.
  const mixed =
    before?.length && !isReinstalled ? await Promise.all(mixedPairsOf(oldChart, newChart).map(objectsInNew)) : [];
  const rendering = {
    before: before ?? [],
    after,
    middleStates: mixed.filter((objects) => objects !== undefined),
    isReinstalled,
  };
  if (!before || !after)
    return {
      ...rendering,
      failure: `Its chart cannot be rendered without a cluster in ${after ? 'OLD' : 'NEW'}, so what Helm deletes is not known`,
    };
  if (sameJson(remoteFluxObjectsIn(before), remoteFluxObjectsIn(after))) return rendering;
  return { ...rendering, failure: 'It changes Flux objects in another cluster, which are not followed' };
}

export const renderOwnedObjects = (release: ReleaseToFollow, loader: SideLoader): Promise<Rendering> =>
  render(release, loader).catch((error: unknown) => ({
    ...NOTHING,
    failure: readProblemOf(release.key, error).message,
  }));
