// Collects the CRDs that a chart ships with a release's values: the files in crds/, and what the templates and the
// post-renderers make. The sidecar and every command load and render charts through this file, which needs no cluster.
import { LRUCache } from 'lru-cache';
import { CRD_KIND, selectCrds, shippedInCrds, type ChartObject, type ShippedObject } from '../chart/collect.ts';
import type { Chart } from '../chart/load.ts';
import { groupOf, ManifestReader, type ApiKind, type Manifest } from '../chart/manifests.ts';
import { builtInApis } from '../chart/render/built-in-apis.ts';
import { TemplateError } from '../chart/render/process.ts';
import {
  Renderer,
  type Capabilities,
  type Programs,
  type RenderedChart,
  type RenderInput,
} from '../chart/render/render.ts';
import { chartsOf, mayHaveHooks, mayTemplateCrds, splitManifest } from '../chart/render/rendered.ts';
import { once } from '../concurrency.ts';
import { isHook } from '../crd/marks.ts';
import { isTransient, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { mayPatch, postRenderersOf, postRendersHooks } from '../flux/post-renderers.ts';
import { helmNamesOf, isInstalled, type ChartIdentity } from '../flux/release.ts';
import type { HelmRelease, KustomizePatch } from '../flux/types.ts';
import { digestOf, type JsonObject } from '../json.ts';
import type { Failure, LeftOut } from '../plan/facts.ts';

export interface LoadedChart {
  /** The chart as the helm program takes it: the archive's bytes, or a path. */
  readonly origin: Buffer | string;
  readonly chart: Chart;
  readonly identity: ChartIdentity;
}

/** A chart with the release and the settings that it is planned for. */
export interface ReleaseChart extends LoadedChart {
  readonly release: HelmRelease;
  readonly values: JsonObject;
  readonly config: Pick<ReleaseConfig, 'exclusion' | 'templates' | 'force' | 'migrate'>;
  /** No value comes from a Secret, so Helm's errors may be shown although they can quote values. */
  readonly hasNoSecretValues?: boolean;
  /** Only a checkout sets this, if it shows a helm-controller whose `Create` leaves an existing CRD alone. */
  readonly createKeepsCrds?: boolean;
}

export interface CollectedCrds {
  /** The chart's CRDs and the other objects in crds/. The `status` of each says whether it is applied. */
  readonly objects: readonly ChartObject[];
  /** The chart's templates may hold CRDs, and `crds.templates` does not say to ignore them. */
  readonly mayTemplate: boolean;
  readonly renderFailure?: Failure;
  /**
   * Renders the chart at most once. Returns undefined if that fails, or if `onlyForHooks` is set and there is no hook.
   */
  readonly render: (onlyForHooks?: boolean) => Promise<RenderedChart | undefined>;
}

/** Reads the render options that depend on the cluster. The CRDs in crds/ will serve `addedApis` before Helm runs. */
export type ReadRenderOptions = (addedApis: readonly ApiKind[]) => Promise<Partial<RenderInput>>;

/** What a command that has no cluster is told about one. */
export interface AssumedCluster {
  readonly kubeVersion?: string;
  readonly apiVersions?: readonly string[];
}

/** Lists the APIs in the form that a template sees in `.Capabilities.APIVersions`. */
export const apiVersionsOf = (apis: readonly ApiKind[]): string[] =>
  [...new Set(apis.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]))].sort();

/** Returns what templates see of a cluster that has Kubernetes' own APIs, and CRDs that serve `apis`. */
export function assumedCapabilities(cluster: AssumedCluster, apis: readonly ApiKind[]): Capabilities {
  const { kubeVersion, apiVersions = [] } = cluster;
  // Helm reads `--api-versions` as CSV, so a malformed CRD could otherwise break the render of every chart.
  const served = apiVersionsOf([...builtInApis(kubeVersion), ...apis]).filter((api) => /^[\w./-]+$/.test(api));
  return { kubeVersion, apiVersions: [...served, ...apiVersions] };
}

export const leftOutOf = (objects: readonly ChartObject[]): LeftOut[] =>
  objects
    .filter(({ status }) => status !== 'included')
    .map(({ manifest: { kind, name }, status, reason, file, templated }) => ({
      kind,
      name,
      status,
      reason,
      file,
      templated,
    }));

/** helm-controller adds `spec.commonMetadata` to what the templates render, so Helm's manifest has it too. */
function withCommonMetadata(crd: ShippedObject, { spec: { commonMetadata } }: HelmRelease): ShippedObject {
  const labels = { ...crd.manifest.labels, ...commonMetadata?.labels };
  const annotations = { ...crd.manifest.annotations, ...commonMetadata?.annotations };
  return { ...crd, manifest: { ...crd.manifest, labels, annotations } };
}

type ChartFiles = Omit<LoadedChart, 'identity'>;

function bytesOf({ origin, chart }: ChartFiles): number {
  const files = [...chartsOf(chart)].flatMap(({ crdFiles, templates }) => [...crdFiles, ...templates]);
  return files.reduce((sum, { data }) => sum + data.length, origin.length + 1);
}

const CACHE_LIMITS = {
  /** An upgrade causes several reconciles within seconds, and unpacking the chart for each would compete with Helm. */
  brief: { max: 4, maxSize: 12 * 1024 * 1024, sizeCalculation: bytesOf, ttl: 15_000, ttlAutopurge: true },
  /** A command that reads many releases parses each chart once for all that use it. */
  lasting: { max: 32 },
};
export type ChartCache = keyof typeof CACHE_LIMITS;

type HookSettings = Pick<ManagerSettings, 'hooksSkipPostRenderers'>;

export class Collector {
  readonly renderer: Renderer;
  readonly #manifests = new ManifestReader();
  readonly #settings: HookSettings;
  readonly #charts: LRUCache<string, ChartFiles, () => Promise<ChartFiles>>;
  /** The objects in each chart's crds/, by the digest of the values. They hold their specs, so only `lasting` keeps them. */
  readonly #inCrds: WeakMap<Chart, Map<string, Promise<ShippedObject[]>>> | undefined;

  constructor(programs: Programs, settings: HookSettings = {}, cache: ChartCache = 'lasting') {
    this.renderer = new Renderer(programs, this.#manifests);
    this.#settings = settings;
    this.#inCrds = cache === 'lasting' ? new WeakMap() : undefined;
    this.#charts = new LRUCache({
      ...CACHE_LIMITS[cache],
      ignoreFetchAbort: true,
      fetchMethod: (_key, _stale, { context: load }) => load(),
    });
  }

  /** Calls `load` only if the chart with this key is neither cached nor being loaded. */
  loadOnce(key: string, load: () => Promise<ChartFiles>): Promise<ChartFiles> {
    return this.#charts.forceFetch(key, { context: load });
  }

  inCrds(chart: Chart, values: JsonObject): Promise<ShippedObject[]> {
    const byValues = this.#inCrds?.get(chart) ?? new Map<string, Promise<ShippedObject[]>>();
    this.#inCrds?.set(chart, byValues);
    // The values matter only because they switch subcharts on and off.
    const key = chart.subcharts.length > 0 ? digestOf(values) : '';
    return once(byValues, key, () => shippedInCrds(chart, values, this.#manifests));
  }

  /** Reads the CRDs in a manifest that Helm has stored. */
  async inManifest(manifest: string): Promise<Manifest[]> {
    const documents = splitManifest(manifest).filter(({ data }) => data.includes(CRD_KIND));
    return (await this.#manifests.readAll(documents)).filter(({ kind }) => kind === CRD_KIND);
  }

  /** Renders the chart with the names and values that helm-controller gives Helm. `options` has what the cluster adds. */
  render(
    { release, origin, chart, values, hasNoSecretValues }: ReleaseChart,
    options: Partial<RenderInput>,
  ): Promise<RenderedChart> {
    const { helmName: releaseName, helmNamespace: namespace } = helmNamesOf(release);
    const input = { origin, releaseName, namespace, values, hasNoSecretValues, isUpgrade: isInstalled(release) };
    return this.renderer.render(chart, { ...input, ...options });
  }

  async collectCrds(releaseChart: ReleaseChart, readRenderOptions: ReadRenderOptions): Promise<CollectedCrds> {
    const { chart, values, config } = releaseChart;
    const shipped = await this.inCrds(chart, values);
    const objects = selectCrds(shipped, config.exclusion);
    const addedApis = objects.flatMap(({ status, manifest }) => (status === 'included' ? manifest.serves : []));
    let rendering: Promise<RenderedChart> | undefined;
    const renderOnce = (): Promise<RenderedChart> =>
      (rendering ??= readRenderOptions(addedApis).then((options) => this.render(releaseChart, options)));
    const render = async (onlyForHooks = false): Promise<RenderedChart | undefined> => {
      if (onlyForHooks && !mayHaveHooks(chart)) return undefined;
      return renderOnce().catch((error: unknown) => {
        if (isTransient(error)) throw error;
        return undefined;
      });
    };
    const mayTemplate =
      config.templates === 'serve' || (config.templates === 'check' && mayTemplateCrds(chart, values));
    if (!mayTemplate) return { objects, mayTemplate, render };

    try {
      const templated = (await this.#postRender(releaseChart, (await renderOnce()).crds)).map((crd) =>
        withCommonMetadata(crd, releaseChart.release),
      );
      // If the chart has several copies of a CRD, the first in this list is written.
      const all = config.templates === 'serve' ? [...templated, ...shipped] : [...shipped, ...templated];
      return { objects: selectCrds(all, config.exclusion), mayTemplate, render };
    } catch (error) {
      if (isTransient(error) || (config.templates === 'serve' && !(error instanceof TemplateError))) throw error;
      const renderFailure = { message: messageOf(error), lasting: error instanceof TemplateError && error.lasting };
      return { objects, mayTemplate, render, renderFailure };
    }
  }

  /** Runs `spec.postRenderers` over the CRDs. A CRD that a patch deletes or renames is no longer the chart's. */
  async #postRender({ release }: ReleaseChart, rendered: readonly ShippedObject[]): Promise<ShippedObject[]> {
    // If Helm does not post-render hooks, it sets them aside before the first post-renderer.
    const skippedHooks = postRendersHooks(release, this.#settings)
      ? []
      : rendered.filter(({ manifest }) => isHook(manifest));
    let crds = [...rendered];
    for (const allPatches of postRenderersOf(release)) {
      const patchesFor = ({ manifest }: ShippedObject): KustomizePatch[] =>
        allPatches.filter((patch) => mayPatch(patch, { ...manifest, group: groupOf(manifest) }));
      const targets = crds.filter((crd) => !skippedHooks.includes(crd) && patchesFor(crd).length > 0);
      if (targets.length === 0) continue;
      const wanted = new Set(targets.flatMap(patchesFor));
      const patches = allPatches.filter((patch) => wanted.has(patch));
      const manifests = targets.map(({ manifest }) => manifest);
      const patched = await this.renderer.patch(manifests, patches).catch(() => undefined);
      crds = crds.flatMap((crd) => {
        if (!targets.includes(crd)) return [crd];
        // kustomize has failed, so our copy of the CRD may differ from Helm's.
        if (!patched) return [{ ...crd, postRendered: true }];
        const manifest = patched.find(({ name }) => name === crd.manifest.name);
        return manifest ? [{ ...crd, manifest }] : [];
      });
    }
    return crds;
  }
}
