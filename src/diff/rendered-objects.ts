// Renders releases, to find the custom resources that their charts make.
import { groupOf, type ApiKind } from '../chart/manifests.ts';
import { hookEventsIn, isInstallOrUpgrade } from '../chart/render/hooks.ts';
import type { RenderInput } from '../chart/render/render.ts';
import { mayTemplateCrds, mentions, rendersNothing } from '../chart/render/rendered.ts';
import { mapConcurrently } from '../concurrency.ts';
import { helmNamesOf } from '../flux/release.ts';
import { asObject, type JsonObject } from '../json.ts';
import { assumedCapabilities } from '../observe/collector.ts';
import { readProblemOf, type ReadProblem } from '../repo/checkout.ts';
import { type RepoObject, isCustomResource } from '../repo/objects.ts';
import type { ReleaseInputs } from '../repo/releases/releases.ts';
import { restoreVariables } from '../repo/unknown.ts';
import type { CustomResource, GroupKind } from './inventory.ts';
import { objectsIn, postRender } from './post-render.ts';
import { type ConfiguredChart, type RenderOptions, type SideLoader } from './sides.ts';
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

export class ObjectRenderer {
  readonly #loader: SideLoader;
  readonly #options: RenderOptions;
  readonly #kinds: readonly GroupKind[] | undefined;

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
      const mayAsk = rendering.asksForApis && furtherGroups.length > 0;
      const mayDiffer = mayAsk && 'chart' in inputs && mentions(await this.#loader.fetch(inputs), furtherGroups);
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

  async objectsOf(release: Omit<ReleaseToRender, 'inputs'>, chart: ConfiguredChart): Promise<Rendering> {
    return this.#runHelm(release, chart).catch((error: unknown) => ({
      ...NOTHING,
      failure: readProblemOf(release.key, error).message,
    }));
  }

  /**
   * A chart makes no object of a kind if it names neither the kind nor its group, and takes no text from elsewhere. Its
   * templated CRDs still matter to the charts that ask for them.
   */
  #isWorthRendering(configured: ConfiguredChart): boolean {
    if (!this.#kinds || mayTemplateCrds(configured.chart, configured.values)) return true;
    return mentions(configured, ['.Files', 'b64dec', ...this.#kinds.flatMap(({ group, kind }) => [group, kind])]);
  }

  #isWanted(object: RepoObject): boolean {
    return (
      this.#kinds?.some(({ group, kind }) => group === object.group && kind === object.kind) ?? isCustomResource(object)
    );
  }

  async #render(release: ReleaseToRender): Promise<Rendering> {
    const { key, inputs } = release;
    if ('subject' in inputs) return { ...NOTHING, failure: inputs.message };
    let asksForApis = false;
    try {
      const chart = await this.#loader.fetch(inputs);
      asksForApis = mentions({ chart: chart.chart }, ['APIVersions']);
      return { ...(await this.#runHelm(release, chart)), asksForApis };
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
    if (rendersNothing(chart) || !this.#isWorthRendering(configured)) return { ...NOTHING, serves: ownApis };

    const capabilities = assumedCapabilities(this.#options, [...apis, ...ownApis]);
    // On an upgrade, many charts fail unless they can look their passwords up in the cluster.
    const { crds, documents } = await this.#loader.render(configured, { isUpgrade: false, capabilities, ...preserved });
    const mayBeWanted = documents.filter(
      ({ data }) => this.#kinds?.some(({ group }) => data.includes(`${group}/`)) ?? true,
    );
    const rendered = objectsIn(mayBeWanted).filter((object) => this.#isWanted(object) && isDeployed(object.body));
    const objects = (await postRender(rendered, release, this.#loader.renderer)).map((object) => ({
      ...object,
      namespace: object.namespace || helmNamesOf(release).helmNamespace,
      release: restoreVariables(key),
      isInstalledAnew,
    }));
    return { ...NOTHING, objects, serves: [...ownApis, ...crds.flatMap(({ manifest }) => manifest.serves)] };
  }
}
