// Renders releases, to find the custom resources that their charts make.
import { groupOf, type ApiKind } from '../chart/manifests.ts';
import { hookEventsIn, isInstallOrUpgrade } from '../chart/render/hooks.ts';
import type { RenderInput } from '../chart/render/render.ts';
import { chartsOf, mentions, rendersNothing, templateOf } from '../chart/render/rendered.ts';
import { parseYamlMap } from '../chart/yaml.ts';
import { mapConcurrently } from '../concurrency.ts';
import { helmNamesOf } from '../flux/release.ts';
import { asObject, digestOf, isObject, type JsonObject } from '../json.ts';
import { assumedCapabilities } from '../observe/collector.ts';
import { readProblemOf, type ReadProblem } from '../repo/checkout.ts';
import { isCustomGroup, repoObject } from '../repo/objects.ts';
import type { ReleaseInputs } from '../repo/releases/releases.ts';
import { restoreVariables } from '../repo/unknown.ts';
import type { CustomResource, GroupKind } from './inventory.ts';
import { postRender } from './post-render.ts';
import { chartKeyOf, type ConfiguredChart, type RenderOptions, type SideLoader } from './sides.ts';
import type { DiffView } from './types.ts';

export interface ReleaseToRender {
  readonly key: string;
  readonly inputs: ReleaseInputs | ReadProblem;
  /** The APIs of the CRDs that are known to be in the cluster when Helm renders the release. */
  readonly apis: readonly ApiKind[];
  readonly preserved?: Partial<RenderInput>;
  readonly isInstalledAnew?: boolean;
  /** The inventory has the release's CRDs already. */
  readonly isInInventory?: boolean;
}

interface Rendering {
  readonly objects: readonly CustomResource[];
  /** The APIs of the CRDs that the release ships. */
  readonly serves: readonly ApiKind[];
  /** A template may ask `.Capabilities` which APIs the cluster has. */
  readonly asksForApis: boolean;
  readonly failure?: string;
}

const NOTHING: Rendering = { objects: [], serves: [], asksForApis: false };

/** A hook that only tests the release, or only runs when it is deleted, is not in the cluster otherwise. */
function isDeployed({ metadata }: JsonObject): boolean {
  const events = hookEventsIn(asObject(metadata).annotations);
  return events.length === 0 || events.some(isInstallOrUpgrade);
}

const API_VERSION = /(?<![\w.-])([\w-]+\.[\w.-]+)\/v\d/g;

/** Lists the API groups of custom resources that a chart's templates, its defaults or the release's values name. */
function customGroupsIn({ chart, values }: ConfiguredChart): string[] {
  const texts = [...chartsOf(chart)].flatMap((part) => [
    ...part.templates.map(({ data }) => data.toString()),
    JSON.stringify(part.values),
  ]);
  const matches = [...texts, JSON.stringify(values)].flatMap((text) => [...text.matchAll(API_VERSION)]);
  return [...new Set(matches.map(([, group = '']) => group))].filter(isCustomGroup);
}

export class ObjectRenderer {
  readonly #loader: SideLoader;
  readonly #options: RenderOptions;
  readonly #kinds: readonly GroupKind[] | undefined;
  /** The first rendering of each chart and values that name none of the kinds. */
  readonly #unrelated = new Map<string, Promise<Rendering>>();

  /** Without `kinds`, every custom resource is wanted. */
  constructor(loader: SideLoader, options: RenderOptions, kinds?: readonly GroupKind[]) {
    this.#loader = loader;
    this.#options = options;
    this.#kinds = kinds;
  }

  /**
   * A chart may render an object only if the CRD of another release is there. Such CRDs are known only once every
   * release has been rendered, so a chart that names the API group of one is then rendered again.
   */
  async renderAll(
    releases: readonly ReleaseToRender[],
    onRelease: (key: string) => void,
  ): Promise<{ objects: CustomResource[]; notRendered: DiffView['notRendered'] }> {
    const first = await mapConcurrently(releases, async (release) => {
      onRelease(release.key);
      return { release, ...(await this.#render(release)) };
    });
    const furtherApis = first.flatMap(({ release, serves }) => (release.isInInventory ? [] : serves));
    const furtherGroups = [...new Set(furtherApis.map(groupOf))];
    const final = await mapConcurrently(first, async ({ release, ...rendering }) => {
      const { inputs, apis } = release;
      const mayDiffer =
        rendering.asksForApis && 'chart' in inputs && mentions(await this.#loader.fetch(inputs), furtherGroups);
      return {
        release,
        ...(mayDiffer ? await this.#render({ ...release, apis: [...apis, ...furtherApis] }) : rendering),
      };
    });
    return {
      objects: final.flatMap(({ objects }) => objects),
      notRendered: final.flatMap(({ release: { key }, failure }) =>
        failure === undefined ? [] : [{ release: restoreVariables(key), message: restoreVariables(failure) }],
      ),
    };
  }

  /** Renders one release, unless its chart and its values name no custom resource. */
  async objectsOf(release: Omit<ReleaseToRender, 'inputs'>, chart: ConfiguredChart): Promise<Rendering> {
    if (customGroupsIn(chart).length === 0) return NOTHING;
    return this.#runHelm(release, chart).catch((error: unknown) => ({
      ...NOTHING,
      failure: readProblemOf(release.key, error).message,
    }));
  }

  #isWanted(object: GroupKind): boolean {
    return (
      this.#kinds?.some(({ group, kind }) => group === object.group && kind === object.kind) ??
      isCustomGroup(object.group)
    );
  }

  async #render(release: ReleaseToRender): Promise<Rendering> {
    const { key, inputs, apis, preserved } = release;
    if ('subject' in inputs) return { ...NOTHING, failure: inputs.message };
    let asksForApis = false;
    try {
      const chart = await this.#loader.fetch(inputs);
      asksForApis = mentions({ chart: chart.chart }, ['APIVersions']);
      const words = this.#kinds?.flatMap(({ group, kind }) => [group, kind]) ?? [];
      if (mentions(chart, words)) return { ...(await this.#runHelm(release, chart)), asksForApis };

      // Many releases may differ only in name. If one renders no object and names no kind, it speaks for the others.
      const sameInput = digestOf([chartKeyOf(inputs.chart), inputs.values, preserved, asksForApis && apis]);
      const twin = await this.#unrelated.get(sameInput)?.catch(() => undefined);
      if (twin?.objects.length === 0) return { ...twin, asksForApis };
      const rendering = this.#runHelm(release, chart);
      this.#unrelated.set(sameInput, rendering);
      return { ...(await rendering), asksForApis };
    } catch (error) {
      return { ...NOTHING, asksForApis, failure: readProblemOf(key, error).message };
    }
  }

  async #runHelm(
    { key, apis, preserved, isInstalledAnew }: Omit<ReleaseToRender, 'inputs'>,
    configured: ConfiguredChart,
  ): Promise<Rendering> {
    const { release, chart, values } = configured;
    const shipped = await this.#loader.inCrds(chart, values);
    const ownApis = shipped.flatMap(({ enabled, manifest }) => (enabled ? manifest.serves : []));
    if (rendersNothing(chart)) return { ...NOTHING, serves: ownApis };

    const capabilities = assumedCapabilities(this.#options, [...apis, ...ownApis]);
    // On an upgrade, many charts fail unless they can look their passwords up in the cluster.
    const { crds, documents } = await this.#loader.render(configured, { isUpgrade: false, capabilities, ...preserved });
    const groups = this.#kinds?.map(({ group }) => group) ?? customGroupsIn(configured);
    const rendered = documents
      .filter(({ data }) => groups.some((group) => data.includes(`${group}/`)))
      .flatMap((document) => {
        const body = parseYamlMap(document);
        const bodies = Array.isArray(body.items) ? body.items.filter(isObject) : [body];
        return bodies.map((item) => repoObject(item, templateOf(document), []));
      })
      .filter((object) => this.#isWanted(object) && isDeployed(object.body));
    const objects = (await postRender(rendered, release, this.#loader.renderer)).map((object) => ({
      ...object,
      namespace: object.namespace || helmNamesOf(release).helmNamespace,
      release: restoreVariables(key),
      isInstalledAnew,
    }));
    return { ...NOTHING, objects, serves: [...ownApis, ...crds.flatMap(({ manifest }) => manifest.serves)] };
  }
}
