import { CRD_KIND, selectCrds, shippedInCrds, type Entry, type Shipped } from '../chart/collect.ts';
import { TemplateError } from '../chart/process.ts';
import { loadArchive, type Chart } from '../chart/load.ts';
import { ManifestReader, type Manifest } from '../chart/manifests.ts';
import { Renderer, type Capabilities, type Programs, type Rendered } from '../chart/render.ts';
import { mayHaveHooks, mayTemplateCrds } from '../chart/rendered.ts';
import { splitDocuments } from '../chart/yaml.ts';
import { isTransient, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { displayUrl, type Artifacts } from '../flux/artifacts.ts';
import { preservedValues } from '../flux/helm-storage.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { mayPatch, postRenderersOf } from '../flux/post-renderers.ts';
import { helmNamesOf, isInstalled, type ChartIdentity } from '../flux/release.ts';
import { identifyChart } from '../flux/sources.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import type { Failure } from '../plan/facts.ts';
import type { Inputs } from './inputs.ts';

export interface LoadedChart {
  /** What to hand to Helm: the archive, or a path. */
  readonly origin: Buffer | string;
  readonly chart: Chart;
  readonly identity: ChartIdentity;
}

/** A chart with the release, settings and cluster that it is planned for. */
export interface Job extends LoadedChart, Pick<Inputs, 'release' | 'values' | 'target'> {
  readonly config: Pick<ReleaseConfig, 'exclusion' | 'templates' | 'force'>;
}

export interface Collected {
  readonly entries: readonly Entry[];
  /** The chart may hold templated CRDs, and they are not ignored. */
  readonly mayTemplate: boolean;
  readonly renderFailure?: Failure;
  /** Undefined if the chart does not render, or if only hooks matter and it has none. */
  readonly render: (onlyForHooks?: boolean) => Promise<Rendered | undefined>;
}

/** The cluster's APIs, and those that it will have when Helm runs. */
async function capabilitiesOf(client: KubeClient, coming: readonly Entry[]): Promise<Capabilities> {
  const [{ gitVersion }, core, groups] = await Promise.all([
    client.request<{ gitVersion: string }>('/version'),
    discover(client, '/api'),
    discover(client),
  ]);
  const kinds = [
    ...core,
    ...groups,
    ...coming.flatMap(({ status, manifest }) => (status === 'included' ? manifest.serves : [])),
  ];
  const apis = kinds.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]);
  return { kubeVersion: gitVersion, apiVersions: [...new Set(apis)].sort() };
}

/** From an artifact to the CRDs that it brings. */
export class ChartReader {
  readonly #artifacts: Artifacts;
  readonly #settings: ManagerSettings;
  readonly #manifests = new ManifestReader();
  readonly #renderer: Renderer;

  constructor(artifacts: Artifacts, settings: ManagerSettings, programs: Programs) {
    this.#artifacts = artifacts;
    this.#settings = settings;
    this.#renderer = new Renderer(programs, this.#manifests);
  }

  async load({ artifact, source }: Inputs): Promise<LoadedChart> {
    const origin = await this.#artifacts.get(artifact);
    const chart = await loadArchive(origin, displayUrl(artifact.url));
    return { origin, chart, identity: identifyChart(chart.metadata, source.kind, artifact) };
  }

  inCrds(chart: Chart, values: JsonObject): Promise<Shipped[]> {
    return shippedInCrds(chart, values, this.#manifests);
  }

  /** The CRDs in a manifest that Helm has stored. */
  async inManifest(manifest: string): Promise<Manifest[]> {
    const documents = splitDocuments(Buffer.from(manifest), "Helm's manifest").filter(({ data }) =>
      data.includes(CRD_KIND),
    );
    return (await this.#manifests.readAll(documents)).filter(({ kind }) => kind === CRD_KIND);
  }

  async collect(job: Job): Promise<Collected> {
    const { chart, values, config } = job;
    const shipped = await this.inCrds(chart, values);
    const entries = selectCrds(shipped, config.exclusion);
    let rendering: Promise<Rendered> | undefined;
    const rendered = (): Promise<Rendered> => (rendering ??= this.#render(job, entries));
    const render = async (onlyForHooks = false): Promise<Rendered | undefined> =>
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
      const templated = await this.#postRender(job, (await rendered()).crds);
      // The first copy is the one that is written.
      const all = config.templates === 'serve' ? [...templated, ...shipped] : [...shipped, ...templated];
      return { entries: selectCrds(all, config.exclusion), mayTemplate, render };
    } catch (error) {
      if (isTransient(error) || (config.templates === 'serve' && !(error instanceof TemplateError))) throw error;
      const renderFailure = { message: messageOf(error), lasting: error instanceof TemplateError && error.lasting };
      return { entries, mayTemplate, render, renderFailure };
    }
  }

  /** Hooks are left as they are. A CRD that a patch deletes or renames is no longer the chart's. */
  async #postRender({ release }: Job, rendered: readonly Shipped[]): Promise<Shipped[]> {
    let crds = [...rendered];
    for (const all of postRenderersOf(release)) {
      const reaches = ({ manifest }: Shipped, patches = all): boolean =>
        !('helm.sh/hook' in manifest.annotations) && patches.some((patch) => mayPatch(patch, manifest.name));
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
    { release, origin, chart, identity, values, target }: Job,
    coming: readonly Entry[],
  ): Promise<Rendered> {
    const { helmName: releaseName, helmNamespace: namespace } = helmNamesOf(release);
    const tracked = this.#settings.chartDigestTracking && identity.trackedVersion !== identity.version;
    return this.#renderer.render(chart, {
      origin,
      releaseName,
      namespace,
      version: tracked ? identity.trackedVersion : undefined,
      isUpgrade: isInstalled(release),
      capabilities: await capabilitiesOf(target.client, coming),
      ...(await preservedValues(target.client, release, values)),
    });
  }
}
