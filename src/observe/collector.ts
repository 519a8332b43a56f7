import { selectCrds, shippedInCrds, type ChartObject, type ShippedObject } from '../chart/collect.ts';
import { HOOK_ANNOTATION } from '../chart/render/hooks.ts';
import type { Chart } from '../chart/load.ts';
import type { ManifestReader } from '../chart/manifests.ts';
import { TemplateError } from '../chart/render/process.ts';
import { Renderer, type Programs, type RenderedChart, type RenderInput } from '../chart/render/render.ts';
import { mayHaveHooks, mayTemplateCrds } from '../chart/render/rendered.ts';
import { isTransient, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { mayPatch, postRenderersOf, postRendersHooks } from '../flux/post-renderers.ts';
import { helmNamesOf, isInstalled, type ChartIdentity } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { JsonObject } from '../json.ts';
import type { Failure, LeftOut } from '../plan/facts.ts';

export interface LoadedChart {
  /** What to hand to Helm: the archive, or a path. */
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
  readonly entries: readonly ChartObject[];
  /** The chart may hold templated CRDs, and they are not ignored. */
  readonly mayTemplate: boolean;
  readonly renderFailure?: Failure;
  /** Undefined if the chart does not render, or if only hooks matter and it has none. */
  readonly render: (onlyForHooks?: boolean) => Promise<RenderedChart | undefined>;
}

/** What the cluster adds to a render. `coming` are the APIs that crds/ will have added when Helm runs. */
export type Surroundings = (coming: readonly Api[]) => Promise<Partial<RenderInput>>;

interface Api {
  readonly apiVersion: string;
  readonly kind: string;
}

/** As a template's `.Capabilities.APIVersions` has them. */
export const apiVersionsOf = (apis: readonly Api[]): string[] =>
  [...new Set(apis.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]))].sort();

export const leftOutOf = (entries: readonly ChartObject[]): LeftOut[] =>
  entries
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

/** From a chart to the CRDs that it brings. It needs no cluster. */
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

  async collect(job: ReleaseChart, surroundings: Surroundings): Promise<CollectedCrds> {
    const { chart, values, config } = job;
    const shipped = await shippedInCrds(chart, values, this.#manifests);
    const entries = selectCrds(shipped, config.exclusion);
    let rendering: Promise<RenderedChart> | undefined;
    const rendered = (): Promise<RenderedChart> => (rendering ??= this.#render(job, entries, surroundings));
    const render = async (onlyForHooks = false): Promise<RenderedChart | undefined> =>
      onlyForHooks && !mayHaveHooks(chart)
        ? undefined
        : rendered().catch((error: unknown) => {
            if (isTransient(error)) throw error;
            return undefined;
          });
    const mayTemplate =
      config.templates === 'serve' || (config.templates === 'check' && mayTemplateCrds(chart, values));
    if (!mayTemplate) return { entries, mayTemplate, render };

    try {
      const templated = (await this.#postRender(job, (await rendered()).crds)).map((crd) =>
        withCommonMetadata(crd, job.release),
      );
      // The first copy is the one that is written.
      const all = config.templates === 'serve' ? [...templated, ...shipped] : [...shipped, ...templated];
      return { entries: selectCrds(all, config.exclusion), mayTemplate, render };
    } catch (error) {
      if (isTransient(error) || (config.templates === 'serve' && !(error instanceof TemplateError))) throw error;
      const renderFailure = { message: messageOf(error), lasting: error instanceof TemplateError && error.lasting };
      return { entries, mayTemplate, render, renderFailure };
    }
  }

  /** Runs `spec.postRenderers` over the CRDs. A CRD that a patch deletes or renames is no longer the chart's. */
  async #postRender({ release }: ReleaseChart, rendered: readonly ShippedObject[]): Promise<ShippedObject[]> {
    // Helm sets the hooks aside before the first post-renderer, if at all.
    const setAside = postRendersHooks(release, this.#settings)
      ? []
      : rendered.filter(({ manifest }) => HOOK_ANNOTATION in manifest.annotations);
    let crds = [...rendered];
    for (const all of postRenderersOf(release)) {
      const reaches = (crd: ShippedObject, patches = all): boolean =>
        !setAside.includes(crd) && patches.some((patch) => mayPatch(patch, crd.manifest.name));
      const targets = crds.filter((crd) => reaches(crd));
      if (targets.length === 0) continue;
      const patches = all.filter((patch) => targets.some((crd) => reaches(crd, [patch])));
      const patched = await this.#renderer
        .patch(
          targets.map(({ manifest }) => manifest),
          patches,
        )
        .catch(() => undefined);
      crds = crds.flatMap((crd) => {
        if (!targets.includes(crd)) return [crd];
        const manifest = patched?.find(({ name }) => name === crd.manifest.name);
        return patched ? (manifest ? [{ ...crd, manifest }] : []) : [{ ...crd, postRendered: true }];
      });
    }
    return crds;
  }

  async #render(
    job: ReleaseChart,
    entries: readonly ChartObject[],
    surroundings: Surroundings,
  ): Promise<RenderedChart> {
    const { release, origin, chart, values } = job;
    const { helmName: releaseName, helmNamespace: namespace } = helmNamesOf(release);
    const coming = entries.flatMap(({ status, manifest }) => (status === 'included' ? manifest.serves : []));
    const input = { origin, releaseName, namespace, values, isUpgrade: isInstalled(release) };
    return this.#renderer.render(chart, { ...input, ...(await surroundings(coming)) });
  }
}
