// Decides which releases to render, and renders each in OLD, in NEW and in its middle states. A changed release is
// rendered if its objects may differ. Any other waits until the commit is known to put objects at risk.
import type { ApiKind } from '../../chart/manifests.ts';
import { mentions } from '../../chart/render/rendered.ts';
import { labelOf } from '../../flux/references.ts';
import { helmNamesOf } from '../../flux/release.ts';
import type { GroupKind } from '../../inventory/inventory.ts';
import { digestOf, sameJson } from '../../json.ts';
import type { OwnedObject } from '../../repo/changes/pruning.ts';
import type { Rendering } from '../../repo/changes/transition.ts';
import { isFluxObject, type RepoObject } from '../../repo/objects.ts';
import { readProblemOf } from '../../repo/problems.ts';
import type { RepoRelease } from '../../repo/releases/releases.ts';
import { AskedApis } from './asked-apis.ts';
import { objectsOfChart } from './chart-objects.ts';
import { digestOfInputs, FLUX_API_VERSIONS, hasFluxObjectsInRepo, mayRenderFollowedObjects } from './chart-text.ts';
import type { Cluster, States } from './cluster.ts';
import { chartsIn, isOldUninstalled, isReinstalled, type ReleaseChange } from './release-change.ts';
import { crdsOf, type ConfiguredChart, type SideLoader } from './sides.ts';

/** What a commit endangers beyond the releases that it changes. */
export interface Risk {
  /** The kinds whose CRD is tightened, deleted or no longer shipped. */
  readonly kinds: readonly GroupKind[];
  /** The Namespaces that are deleted. */
  readonly namespaces: readonly string[];
}

const NOTHING: Rendering = { before: [], after: [], middleStates: [], isReinstalled: false };

const asError = (error: unknown): Error => new Error(readProblemOf('', error).message);
const describeFailure = ({ message }: Error): string => `its objects cannot be rendered: ${message}`;

function mayChangeObjects(change: ReleaseChange): boolean {
  const { before, after } = change;
  if (!chartsIn(change).some(mayRenderFollowedObjects)) return false;
  // What a rendered Kustomization applies may change, although the Kustomization itself does not.
  if (isOldUninstalled(change) || chartsIn(change).some((chart) => mentions(chart, FLUX_API_VERSIONS))) return true;
  if (!before || !after) return after !== undefined;
  const hasSameCrds = sameJson([...crdsOf(before).keys()], [...crdsOf(after).keys()]);
  return !hasSameCrds || digestOfInputs(before) !== digestOfInputs(after);
}

/** A chart makes no object of a kind if it names neither the kind nor its group, and takes no text from elsewhere. */
function mayRenderObjectsAtRisk(chart: ConfiguredChart, { kinds, namespaces }: Risk): boolean {
  const kindWords = kinds.flatMap(({ group, kind }) => [group, kind, '.Files', 'b64dec']);
  if (mentions(chart, [...FLUX_API_VERSIONS, ...new Set(kindWords)])) return true;
  const namespaceWords = namespaces.flatMap((name) => [`"${name}"`, `namespace: ${name}`]);
  const isInNamespace = namespaces.includes(helmNamesOf(chart.release).helmNamespace);
  return (isInNamespace || mentions(chart, namespaceWords)) && mayRenderFollowedObjects(chart);
}

/** A Flux object may apply objects of any kind, in any namespace. */
function isAtRisk(object: OwnedObject, risk: Risk | undefined): boolean {
  const isOfKind = ({ group, kind }: GroupKind): boolean => group === object.group && kind === object.kind;
  if (isFluxObject(object)) return true;
  return risk !== undefined && (risk.kinds.some(isOfKind) || risk.namespaces.includes(object.namespace));
}

/** Flux objects in another cluster are for the Flux that runs there, so a change to them cannot be followed. */
const remoteFluxObjectsIn = (objects: readonly OwnedObject[]): unknown[] =>
  objects.filter((object) => object.cluster && isFluxObject(object)).map(({ kind, name, spec }) => [kind, name, spec]);

/**
 * Flux does not render an unchanged release again, so its objects are those that it made for the CRDs of OLD. A changed
 * release meets the CRDs of NEW, and also those that NEW drops, which go after it at the earliest.
 */
async function renderRelease(
  change: ReleaseChange<ConfiguredChart>,
  { earlier, later }: States,
  furtherApis: readonly ApiKind[],
  loader: SideLoader,
): Promise<Rendering> {
  const objectsOf = (chart: ConfiguredChart | undefined, apis: ApiKind[]): Promise<OwnedObject[] | Error> =>
    chart ? objectsOfChart(chart, [...apis, ...furtherApis], loader).catch(asError) : Promise.resolve([]);
  const objectsInNew = (chart?: ConfiguredChart): Promise<OwnedObject[] | Error> =>
    objectsOf(chart, earlier.apis(later));
  const inOld = objectsOf(change.before, earlier.apis());
  const [before, after] = await Promise.all([
    inOld,
    change.after === change.before ? inOld : objectsInNew(change.after),
  ]);
  const known = { ...NOTHING, before: before instanceof Error ? [] : before, isReinstalled: isReinstalled(change) };
  if (after instanceof Error) return { ...known, after: undefined, failure: describeFailure(after) };
  if (before instanceof Error) return { ...known, after, failure: `in OLD: ${describeFailure(before)}` };

  const middleCharts = before.length > 0 && !known.isReinstalled ? (change.middleStates ?? []) : [];
  // Helm deletes nothing in a middle state that it cannot render.
  const middleStates = (await Promise.all(middleCharts.map(objectsInNew))).filter((state) => Array.isArray(state));
  const isFollowed = sameJson(remoteFluxObjectsIn(before), remoteFluxObjectsIn(after));
  const failure = isFollowed ? undefined : 'it changes Flux objects in another cluster, which are not followed';
  return { ...known, after, middleStates, failure };
}

export class ReleaseRenderer {
  /** The renderings so far, by the labels of their releases. */
  readonly renderings = new Map<string, Rendering>();
  readonly #loader: SideLoader;
  readonly #askedApis: AskedApis;
  readonly #requests = new Set<string>();

  constructor(loader: SideLoader) {
    this.#loader = loader;
    this.#askedApis = new AskedApis(loader);
  }

  /**
   * Renders the releases once for each risk, and again when more of the cluster has been read, since that may bring
   * values, APIs or the other side of a release. Tells whether the states are now outdated.
   */
  async render(cluster: Cluster, risk?: Risk): Promise<boolean> {
    const request = digestOf([cluster.name, cluster.digest, risk]);
    if (this.#requests.has(request)) return false;
    this.#requests.add(request);
    const isWanted = (object: RepoObject): boolean => risk !== undefined || this.renderings.has(labelOf(object));
    const changed = cluster.changed
      .filter((change) => isWanted(change.object) || mayChangeObjects(change))
      .map((change) => ({ object: change.object, render: () => this.#renderChange(change, cluster, risk) }));
    const unchanged = cluster.unchanged
      .filter((release) => isWanted(release.object) || hasFluxObjectsInRepo(release))
      .map((release) => ({ object: release.object, render: () => this.#renderUnchanged(release, cluster, risk) }));
    const hasObjects = await this.#loader.mapReleases([...changed, ...unchanged], async ({ object, render }) => {
      const rendering = await render();
      if (!rendering) return false;
      const replaced = this.renderings.get(labelOf(object)) ?? NOTHING;
      this.renderings.set(labelOf(object), rendering);
      return [replaced, rendering].some(({ before, after = [] }) => before.length + after.length > 0);
    });
    return hasObjects.includes(true);
  }

  async #renderUnchanged({ inputs }: RepoRelease, cluster: Cluster, risk?: Risk): Promise<Rendering | undefined> {
    const chart = 'subject' in inputs ? new Error(inputs.message) : await this.#loader.fetch(inputs).catch(asError);
    const rendering =
      chart instanceof Error
        ? { ...NOTHING, failure: chart.message }
        : await this.#renderChange({ before: chart, after: chart }, cluster, risk);
    // An unchanged release that fails is worth a word only if objects are at risk.
    return rendering?.failure && !risk ? undefined : rendering;
  }

  /** Returns undefined if the text of the charts shows that they have no object at risk. */
  async #renderChange(
    change: ReleaseChange<ConfiguredChart>,
    cluster: Cluster,
    risk?: Risk,
  ): Promise<Rendering | undefined> {
    if (risk && !chartsIn(change).some((chart) => mayRenderObjectsAtRisk(chart, risk))) return undefined;
    const isUninstalled = isOldUninstalled(change);
    return this.#askedApis.resolve(chartsIn(change), cluster, {
      render: (furtherApis) => renderRelease(change, cluster, furtherApis, this.#loader),
      isEndangered: (object) => isUninstalled || isAtRisk(object, risk),
    });
  }
}
