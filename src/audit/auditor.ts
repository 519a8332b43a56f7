// Compares the CRDs that a HelmRelease has deployed with the live ones, for `flux-crds audit`. Nothing is written.
import { selectCrds, type ChartObject } from '../chart/collect.ts';
import type { Programs } from '../chart/render/render.ts';
import { mapConcurrently } from '../concurrency.ts';
import { originOf } from '../crd/marks.ts';
import type { LiveCrd } from '../crd/types.ts';
import { storageOf } from '../crd/versions.ts';
import { readConfig } from '../flux/annotations.ts';
import type { FluxApi } from '../flux/api.ts';
import type { Artifacts } from '../flux/artifacts.ts';
import { readStoredRevision } from '../flux/helm-record.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { historyOf, isInstalled, releaseKey } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import type { ClusterChart } from '../observe/cluster/charts.ts';
import { findForeignObject } from '../observe/cluster/foreign-objects.ts';
import { Observer } from '../observe/cluster/observer.ts';
import { SourceCharts } from '../observe/cluster/source-charts.ts';
import type { PlannedCrd } from '../plan/plan.ts';
import { deletedByUninstall } from '../plan/uninstall.ts';
import { gapOf, type AuditedCrd, type AuditedRelease, type AuditGap } from './audited.ts';
import { deployedSnapshot, readDeployed, type DeployedCrds } from './deployed.ts';

/** Excluding a templated CRD does not stop Helm from applying it. */
const isShipped = ({ status, templated }: ChartObject): boolean =>
  status === 'included' || (status === 'excluded' && templated);

async function readLive({ target }: ClusterChart, name: string): Promise<AuditedCrd['live']> {
  const live = await target.client.find<LiveCrd>(crdPath(name));
  if (!live) return undefined;
  const { metadata, spec, status } = live;
  const origin = originOf(metadata);
  const storedVersions = status?.storedVersions ?? [];
  return { uid: metadata.uid, origin: origin && keyOf(origin), storage: storageOf(spec), storedVersions };
}

export class Auditor {
  readonly #observer: Observer;
  readonly #sourceCharts: SourceCharts;

  constructor(api: FluxApi, settings: ManagerSettings, artifacts: Artifacts, programs: Programs) {
    this.#observer = new Observer(api, settings, artifacts, programs);
    this.#sourceCharts = new SourceCharts(this.#observer, artifacts);
  }

  /** Never throws. An error is returned as one of the release's `gaps`. */
  async audit(release: HelmRelease): Promise<AuditedRelease> {
    const found = await this.#read(release).catch((error: unknown) => ({ gaps: [gapOf('error', error)] }));
    return { release: releaseKey(release), ...found };
  }

  async #read(release: HelmRelease): Promise<Omit<AuditedRelease, 'release'>> {
    const target = await this.#observer.targets.of(release);
    const sourceChart = await this.#sourceCharts.of(release);
    const deployed = await readDeployed(this.#observer, release, target, sourceChart);
    if ('cause' in deployed) return { gaps: [deployed] };

    const { chart, known, likely } = deployed;
    const gaps = [...deployed.gaps];
    const planned = await this.#plan(chart, selectCrds(known, chart.config.exclusion), gaps);
    const endangered = await this.#endangered(deployed, gaps);
    const shipped = selectCrds([...known, ...likely], chart.config.exclusion).filter(isShipped);
    const templated = new Map(shipped.map((object) => [object.manifest.name, object.templated]));
    const crds = await mapConcurrently(
      [...new Set([...templated.keys(), ...endangered.keys()])].sort(),
      async (name) => ({
        name,
        templated: templated.get(name) ?? true,
        planned: planned.find((crd) => crd.name === name),
        live: await readLive(chart, name),
        endangered: endangered.get(name),
      }),
    );
    const { name, version } = chart.identity;
    const guarded = readConfig(release).policy === 'CreateReplace';
    const isDeployed = deployedSnapshot(release) !== undefined;
    return { gaps, chart: { name, version, cluster: target.cluster, deployed: isDeployed, guarded, crds } };
  }

  /** Under `Skip` a plan only compares, so it asks for no dry run and no stored object. */
  async #plan(chart: ClusterChart, objects: readonly ChartObject[], gaps: AuditGap[]): Promise<readonly PlannedCrd[]> {
    if (objects.length === 0) return [];
    const collected = { objects, mayTemplate: false, render: () => Promise.resolve(undefined) };
    const situation = { trigger: 'watch', gated: true, attemptStatus: 'reached' } as const;
    const { plan } = await this.#observer.plan(chart, collected, { policy: 'Skip', situation });
    gaps.push(...plan.renderFailures.map(({ message }) => gapOf('render', message)));
    return plan.crds;
  }

  /**
   * Finds one object for each CRD that an uninstall would delete. Helm uninstalls its latest revision, even a failed
   * one.
   */
  async #endangered({ chart, known }: DeployedCrds, gaps: AuditGap[]): Promise<Map<string, string>> {
    const { release, target, config } = chart;
    const found = new Map<string, string>();
    if (!isInstalled(release) || config.templates === 'ignore') return found;
    const [latest] = historyOf(release);
    const failedRevision =
      latest === deployedSnapshot(release) ? undefined : await readStoredRevision(target.client, release, latest);
    const templated = failedRevision
      ? await this.#observer.charts.inManifest(failedRevision.manifest)
      : known.filter((crd) => crd.templated).map(({ manifest }) => manifest);
    await mapConcurrently(deletedByUninstall(templated, config.exclusion), async (crd) => {
      try {
        const { inUse } = await findForeignObject(target.client, release, [crd]);
        if (inUse) found.set(crd.name, inUse.object);
      } catch (error) {
        gaps.push({ ...gapOf('objects', error), crd: crd.name });
      }
    });
    return found;
  }
}
