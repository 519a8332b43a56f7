import { selectCrds, shippedInCrds, type Entry, type Shipped } from '../chart/collect.ts';
import { TemplateError } from '../chart/helm-process.ts';
import { loadArchive, type Chart } from '../chart/load.ts';
import { ManifestReader } from '../chart/manifests.ts';
import { Renderer, type Capabilities } from '../chart/render.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { displayUrl, type Artifacts } from '../flux/artifacts.ts';
import { preservedValues } from '../flux/helm-storage.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { helmNamesOf, isInstalled, type ChartIdentity } from '../flux/release.ts';
import { identifyChart } from '../flux/sources.ts';
import type { JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import type { RenderFailure } from '../plan/facts.ts';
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
  readonly renderFailure?: RenderFailure;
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

  constructor(artifacts: Artifacts, settings: ManagerSettings, helmBinary: string) {
    this.#artifacts = artifacts;
    this.#settings = settings;
    this.#renderer = new Renderer(helmBinary, this.#manifests);
  }

  async load({ artifact, source }: Inputs): Promise<LoadedChart> {
    const origin = await this.#artifacts.get(artifact);
    const chart = await loadArchive(origin, displayUrl(artifact.url));
    return { origin, chart, identity: identifyChart(chart.metadata, source.kind, artifact) };
  }

  inCrds(chart: Chart, values: JsonObject): Promise<Shipped[]> {
    return shippedInCrds(chart, values, this.#manifests);
  }

  async collect(job: Job): Promise<Collected> {
    const { exclusion, templates } = job.config;
    const shipped = await this.inCrds(job.chart, job.values);
    const entries = selectCrds(shipped, exclusion);
    try {
      return {
        entries: templates ? selectCrds([...(await this.#render(job, entries)), ...shipped], exclusion) : entries,
      };
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      return { entries, renderFailure: { message: error.message, lasting: error.lasting } };
    }
  }

  async #render(
    { release, origin, chart, identity, values, target }: Job,
    coming: readonly Entry[],
  ): Promise<Shipped[]> {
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
