// Loads a release's chart from its artifact, and renders the chart as Helm would in the target cluster.
import { loadArchive } from '../../chart/load.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import type { Programs, RenderedChart, RenderInput } from '../../chart/render/render.ts';
import { displayUrl, type Artifacts } from '../../flux/artifacts.ts';
import { preservedValues } from '../../flux/helm-storage.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { identifyChart } from '../../flux/sources.ts';
import { ClusterCrds } from '../../inventory/cluster-crds.ts';
import {
  apiVersionsOf,
  Collector,
  type ChartCache,
  type CollectedCrds,
  type LoadedChart,
  type ReleaseChart,
} from '../collector.ts';
import type { ReleaseInputs } from './inputs.ts';

/** A chart with the release, settings and cluster that it is planned for. */
export interface ClusterChart extends ReleaseChart, Pick<ReleaseInputs, 'target'> {}

export class ChartReader extends Collector {
  readonly #artifacts: Artifacts;
  readonly #settings: ManagerSettings;

  constructor(artifacts: Artifacts, settings: ManagerSettings, programs: Programs, cache: ChartCache = 'brief') {
    super(programs, settings, cache);
    this.#artifacts = artifacts;
    this.#settings = settings;
  }

  async load({ artifact, source }: Pick<ReleaseInputs, 'artifact' | 'source'>): Promise<LoadedChart> {
    // The artifact is fetched even if its chart is cached, so that knowing a digest gives no access to a chart.
    const origin = await this.#artifacts.get(artifact);
    const { digest = '', url } = artifact;
    const { chart } = await this.loadOnce(digest, async () => ({
      origin,
      chart: await loadArchive(origin, displayUrl(url)),
    }));
    return { origin, chart, identity: identifyChart(chart.metadata, source.kind, artifact) };
  }

  collect(chart: ClusterChart): Promise<CollectedCrds> {
    return this.collectCrds(chart, async (addedApis) => {
      const served = await new ClusterCrds(chart.target.client).servedResources();
      return this.#renderOptions(chart, [...served, ...addedApis]);
    });
  }

  /** Renders the chart as if its cluster served these APIs and no others. */
  async renderWithApis(chart: ClusterChart, apis: readonly ApiKind[]): Promise<RenderedChart> {
    return this.render(chart, await this.#renderOptions(chart, apis));
  }

  async #renderOptions(chart: ClusterChart, apis: readonly ApiKind[]): Promise<Partial<RenderInput>> {
    const { release, identity, values, target } = chart;
    const tracksDigest = this.#settings.chartDigestTracking && identity.trackedVersion !== identity.version;
    const { gitVersion } = await target.client.request<{ gitVersion: string }>('/version');
    return {
      version: tracksDigest ? identity.trackedVersion : undefined,
      capabilities: { kubeVersion: gitVersion, apiVersions: apiVersionsOf(apis) },
      ...(await preservedValues(target.client, release, values)),
    };
  }
}
