// Loads a release's chart from its artifact, and collects the chart's CRDs as Helm would in the target cluster.
import { LRUCache } from 'lru-cache';
import { CRD_KIND, shippedInCrds, type ShippedObject } from '../../chart/collect.ts';
import { loadArchive, type Chart } from '../../chart/load.ts';
import { ManifestReader, type Manifest } from '../../chart/manifests.ts';
import type { Capabilities, Programs } from '../../chart/render/render.ts';
import { chartsOf } from '../../chart/render/rendered.ts';
import { splitDocuments } from '../../chart/yaml.ts';
import { displayUrl, type Artifacts } from '../../flux/artifacts.ts';
import { preservedValues } from '../../flux/helm-storage.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { identifyChart } from '../../flux/sources.ts';
import type { JsonObject } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { apiVersionsOf, Collector, type CollectedCrds, type LoadedChart, type ReleaseChart } from '../collector.ts';
import type { ReleaseInputs } from './inputs.ts';

/** A chart with the release, settings and cluster that it is planned for. */
export interface ClusterChart extends ReleaseChart, Pick<ReleaseInputs, 'target'> {}

/** Reads the cluster's version and APIs, and adds the APIs that crds/ will serve by the time Helm runs. */
async function capabilitiesOf(client: KubeClient, addedApis: Manifest['serves']): Promise<Capabilities> {
  const [{ gitVersion }, core, groups] = await Promise.all([
    client.request<{ gitVersion: string }>('/version'),
    discover(client, '/api'),
    discover(client),
  ]);
  return { kubeVersion: gitVersion, apiVersions: apiVersionsOf([...core, ...groups, ...addedApis]) };
}

function bytesOf(root: Chart): number {
  const files = [...chartsOf(root)].flatMap(({ crdFiles, templates }) => [...crdFiles, ...templates]);
  return files.reduce((sum, { data }) => sum + data.length, 1);
}

export class ChartReader {
  readonly #artifacts: Artifacts;
  readonly #settings: ManagerSettings;
  readonly #manifests = new ManifestReader();
  readonly #collector: Collector;
  /**
   * The charts that were last unpacked, by digest. An upgrade causes several reconciles within seconds, and unpacking
   * the chart for each would compete with Helm for the CPU.
   */
  readonly #recent = new LRUCache<string, Chart>({
    max: 4,
    maxSize: 12 * 1024 * 1024,
    sizeCalculation: bytesOf,
    ttl: 15_000,
    ttlAutopurge: true,
  });

  constructor(artifacts: Artifacts, settings: ManagerSettings, programs: Programs) {
    this.#artifacts = artifacts;
    this.#settings = settings;
    this.#collector = new Collector(programs, this.#manifests, settings);
  }

  async load({ artifact, source }: ReleaseInputs): Promise<LoadedChart> {
    const origin = await this.#artifacts.get(artifact);
    const { digest = '', url } = artifact;
    const chart = this.#recent.get(digest) ?? (await loadArchive(origin, displayUrl(url)));
    this.#recent.set(digest, chart);
    return { origin, chart, identity: identifyChart(chart.metadata, source.kind, artifact) };
  }

  inCrds(chart: Chart, values: JsonObject): Promise<ShippedObject[]> {
    return shippedInCrds(chart, values, this.#manifests);
  }

  /** Reads the CRDs in a manifest that Helm has stored. */
  async inManifest(manifest: string): Promise<Manifest[]> {
    const documents = splitDocuments(Buffer.from(manifest), "Helm's manifest").filter(({ data }) =>
      data.includes(CRD_KIND),
    );
    return (await this.#manifests.readAll(documents)).filter(({ kind }) => kind === CRD_KIND);
  }

  collect(chart: ClusterChart): Promise<CollectedCrds> {
    const { release, identity, values, target } = chart;
    const tracksDigest = this.#settings.chartDigestTracking && identity.trackedVersion !== identity.version;
    return this.#collector.collect(chart, async (addedApis) => ({
      version: tracksDigest ? identity.trackedVersion : undefined,
      capabilities: await capabilitiesOf(target.client, addedApis),
      ...(await preservedValues(target.client, release, values)),
    }));
  }
}
