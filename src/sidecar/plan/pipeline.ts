import { selectCrds, shippedInCrds, type Entry } from '../../chart/collect.ts';
import { loadArchive, type Chart } from '../../chart/load.ts';
import { ManifestReader } from '../../chart/manifests.ts';
import { Renderer, type Capabilities } from '../../chart/render.ts';
import { compareVersions } from '../../chart/versions.ts';
import type { Policy } from '../../crd/verdict.ts';
import { baseVersion, type ReleaseConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import { displayUrl, type Artifacts } from '../../flux/artifacts.ts';
import { helmNamesOf, historyOf, nativePolicies, progressOf, type ChartIdentity } from '../../flux/release.ts';
import { identifyChart } from '../../flux/sources.ts';
import type { Target } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { JsonObject } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { Assessor, type CrdMemory } from './assess.ts';
import type { Inputs } from './inputs.ts';
import { ownerFinder } from './owners.ts';
import { makePlan, type Plan, type PlanRequest } from './planner.ts';

export interface LoadedChart {
  /** What to hand to Helm: the archive, or a path. */
  readonly origin: Buffer | string;
  readonly chart: Chart;
  readonly identity: ChartIdentity;
}

/** A chart with the release, settings and cluster that it is planned for. */
export interface Job extends LoadedChart {
  readonly release: HelmRelease;
  readonly config: Pick<ReleaseConfig, 'exclusion' | 'templates' | 'force'>;
  readonly policy: Policy;
  readonly values: JsonObject;
  readonly target: Target;
}

export interface PlanOptions {
  /** Helm has succeeded with these inputs, so it needs no retired version any more. */
  readonly succeeded: boolean;
  readonly templatesAreHelms: boolean;
  /** The gate is there to stop helm-controller. */
  readonly canHold: boolean;
  readonly dryRun: boolean;
  readonly memory?: CrdMemory;
  readonly onOwner?: (key: string) => void;
  /** Takes every CRD for the release's own, and the chart for its next version. */
  readonly asOwner?: boolean;
}

export async function capabilitiesOf(client: KubeClient): Promise<Capabilities> {
  const [{ gitVersion }, core, groups] = await Promise.all([
    client.request<{ gitVersion: string }>('/version'),
    discover(client, '/api'),
    discover(client),
  ]);
  const apis = [...core, ...groups].flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]);
  return { kubeVersion: gitVersion, apiVersions: [...new Set(apis)].sort() };
}

/** From an artifact to a plan. `run` and `plan` both go through it, so they cannot disagree. */
export class Pipeline {
  readonly assessor = new Assessor();
  readonly #api: FluxApi;
  readonly #artifacts: Artifacts;
  readonly #reader = new ManifestReader();
  readonly #renderer: Renderer;

  constructor(api: FluxApi, artifacts: Artifacts, helmBinary: string) {
    this.#api = api;
    this.#artifacts = artifacts;
    this.#renderer = new Renderer(helmBinary, this.#reader);
  }

  async load({ artifact, source }: Inputs): Promise<LoadedChart> {
    const origin = await this.#artifacts.get(artifact);
    const chart = await loadArchive(origin, displayUrl(artifact.url));
    return { origin, chart, identity: identifyChart(chart.metadata, source.kind, artifact) };
  }

  async collect({ release, config, chart, origin, values, target }: Job): Promise<Entry[]> {
    const shipped = await shippedInCrds(chart, values, this.#reader);
    if (!config.templates) return selectCrds(shipped, config.exclusion);
    const { helmName: releaseName, helmNamespace: namespace } = helmNamesOf(release);
    const isUpgrade = historyOf(release).some((snapshot, i) => i === 0 && snapshot.status !== 'uninstalled');
    const capabilities = await capabilitiesOf(target.client);
    const rendered = await this.#renderer.render({
      chart: origin,
      releaseName,
      namespace,
      values,
      isUpgrade,
      capabilities,
    });
    return selectCrds([...rendered, ...shipped], config.exclusion);
  }

  plan(
    { release, config, policy, identity, target }: Job,
    entries: readonly Entry[],
    options: PlanOptions,
  ): Promise<Plan> {
    const id = { namespace: release.metadata.namespace, name: release.metadata.name, ...helmNamesOf(release) };
    const request: PlanRequest = {
      ...options,
      target,
      release,
      entries,
      exclusion: config.exclusion,
      keepRetired: policy === 'CreateReplace' && historyOf(release).length > 0 && !options.succeeded,
      nativeApplies: options.canHold && nativePolicies(release).length > 0,
      ownerOf: ownerFinder({ api: this.#api, target, release: id, onOwner: options.onOwner, asOwner: options.asOwner }),
      situation: {
        policy,
        release: id,
        chart: { name: identity.name, version: identity.version },
        forced: config.force === baseVersion(identity.version),
        progress: progressOf(release, identity),
        templatesAreHelms: options.templatesAreHelms,
        asOwner: options.asOwner ?? false,
        isBefore: (version, other) => (compareVersions(version, other) ?? 0) < 0,
      },
    };
    return makePlan(this.assessor, request);
  }
}
