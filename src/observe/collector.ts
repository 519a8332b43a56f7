// Collects the CRDs that a chart ships with a release's values: the files in crds/, and what the templates and the
// post-renderers make. Nothing here needs a cluster.
import { selectCrds, shippedInCrds, type ChartObject, type ShippedObject } from '../chart/collect.ts';
import type { Chart } from '../chart/load.ts';
import type { ManifestReader } from '../chart/manifests.ts';
import { TemplateError } from '../chart/render/process.ts';
import { Renderer, type Programs, type RenderedChart, type RenderInput } from '../chart/render/render.ts';
import { mayHaveHooks, mayTemplateCrds } from '../chart/render/rendered.ts';
import { isHook } from '../crd/marks.ts';
import { isTransient, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { mayPatch, postRenderersOf, postRendersHooks } from '../flux/post-renderers.ts';
import { helmNamesOf, isInstalled, type ChartIdentity } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { JsonObject } from '../json.ts';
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

export interface ApiKind {
  readonly apiVersion: string;
  readonly kind: string;
}

/** Lists the APIs in the form that a template sees in `.Capabilities.APIVersions`. */
export const apiVersionsOf = (apis: readonly ApiKind[]): string[] =>
  [...new Set(apis.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]))].sort();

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

export class Collector {
  readonly #manifests: ManifestReader;
  readonly #renderer: Renderer;
  readonly #settings: Pick<ManagerSettings, 'hooksSkipPostRenderers'>;

  constructor(
    programs: Programs,
    manifests: ManifestReader,
    settings: Pick<ManagerSettings, 'hooksSkipPostRenderers'> = {},
  ) {
    this.#settings = settings;
    this.#manifests = manifests;
    this.#renderer = new Renderer(programs, manifests);
  }

  async collect(releaseChart: ReleaseChart, readRenderOptions: ReadRenderOptions): Promise<CollectedCrds> {
    const { chart, values, config } = releaseChart;
    const shipped = await shippedInCrds(chart, values, this.#manifests);
    const objects = selectCrds(shipped, config.exclusion);
    let rendering: Promise<RenderedChart> | undefined;
    const renderOnce = (): Promise<RenderedChart> =>
      (rendering ??= this.#render(releaseChart, objects, readRenderOptions));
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
      const isTargeted = (crd: ShippedObject, patches = allPatches): boolean =>
        !skippedHooks.includes(crd) && patches.some((patch) => mayPatch(patch, crd.manifest.name));
      const targets = crds.filter((crd) => isTargeted(crd));
      if (targets.length === 0) continue;
      const patches = allPatches.filter((patch) => targets.some((crd) => isTargeted(crd, [patch])));
      const patched = await this.#renderer
        .patch(
          targets.map(({ manifest }) => manifest),
          patches,
        )
        .catch(() => undefined);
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

  async #render(
    releaseChart: ReleaseChart,
    objects: readonly ChartObject[],
    readRenderOptions: ReadRenderOptions,
  ): Promise<RenderedChart> {
    const { release, origin, chart, values } = releaseChart;
    const { helmName: releaseName, helmNamespace: namespace } = helmNamesOf(release);
    const addedApis = objects.flatMap(({ status, manifest }) => (status === 'included' ? manifest.serves : []));
    const input = { origin, releaseName, namespace, values, isUpgrade: isInstalled(release) };
    return this.#renderer.render(chart, { ...input, ...(await readRenderOptions(addedApis)) });
  }
}
