// Reads what one HelmRelease has deployed, and compares that with its target cluster. Nothing is written.
import type { Programs } from '../chart/render/render.ts';
import { hasStatus } from '../errors.ts';
import type { FluxApi } from '../flux/api.ts';
import type { Artifacts } from '../flux/artifacts.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { fluxOverwritesCrds, historyOf, isInstalled, isReady } from '../flux/release.ts';
import { LOCAL_CLUSTER, type Target } from '../flux/targets.ts';
import type { HelmRelease, Snapshot } from '../flux/types.ts';
import { ClusterCrds } from '../inventory/cluster-crds.ts';
import { Observer } from '../observe/cluster/observer.ts';
import { SourceCharts } from '../observe/cluster/source-charts.ts';
import { deletedByUninstall } from '../plan/uninstall.ts';
import { gapOf, type AuditedRelease, type AuditGap, type UnrenderedObjects } from './audited.ts';
import { findUnserved, objectsInInventory, objectsInManifest, type DeployedObjects } from './deployed-objects.ts';
import { crdsInManifest, deployedSnapshot, hasSourceMoved, readDeployed, type DeployedCrds } from './deployed.ts';
import { findKeepValue } from './keep-value.ts';
import { findLateApis, findUnrendered } from './not-rendered.ts';
import { readShippedCrds } from './shipped-crds.ts';
import { readStoredRevision, type StoredRevision } from '../flux/stored-revision.ts';
import { readConfig } from '../flux/annotations.ts';

export interface ReadReleaseOptions {
  /**
   * The CRDs that have the release's labels. `status` passes them, and the release is then read from Helm's record
   * alone if that has them all.
   */
  readonly expectedCrds?: readonly string[];
  /** The release is only read for the CRDs that it ships and uses, because no finding on it will be shown. */
  readonly shipmentsOnly?: boolean;
}

export type ReleaseReading = Omit<AuditedRelease, 'release' | 'helmRelease' | 'hold'>;

/** Returns Helm's record of a revision, or the gap if the user may not read it. */
async function readRecord(
  { client }: Target,
  release: HelmRelease,
  snapshot: Snapshot | undefined,
): Promise<{ record?: StoredRevision; forbidden?: AuditGap }> {
  try {
    return { record: await readStoredRevision(client, release, snapshot) };
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return { forbidden: gapOf('record', error) };
  }
}

export class Auditor {
  readonly localCrds: ClusterCrds;
  readonly #remoteCrds = new Map<string, ClusterCrds>();
  readonly #observer: Observer;
  readonly #sourceCharts: SourceCharts;

  constructor(api: FluxApi, settings: ManagerSettings, artifacts: Artifacts, programs: Programs) {
    this.localCrds = new ClusterCrds(api.client);
    this.#observer = new Observer(api, settings, artifacts, programs);
    this.#sourceCharts = new SourceCharts(this.#observer, artifacts);
  }

  /** Never throws. An error is returned as one of the `gaps`. */
  read(release: HelmRelease, options: ReadReleaseOptions): Promise<ReleaseReading> {
    return this.#read(release, options).catch((error: unknown) => ({ gaps: [gapOf('error', error)] }));
  }

  /** Never throws, because there is another remedy for these CRDs that needs no value. */
  async findKeepValue({ helmRelease, chart }: AuditedRelease, crds: readonly string[]): Promise<string | undefined> {
    try {
      const sourceChart = await this.#sourceCharts.of(helmRelease);
      if (!chart || 'cause' in sourceChart) return undefined;
      const target = await this.#observer.targets.of(helmRelease);
      const served = await this.#crdsOf(target).servedResources();
      const toRender = { ...sourceChart, release: helmRelease, target, config: readConfig(helmRelease) };
      return await findKeepValue(sourceChart.chart, chart.values, crds, (values) =>
        this.#observer.charts.renderWithApis({ ...toRender, values }, served),
      );
    } catch {
      return undefined;
    }
  }

  #crdsOf({ cluster, key, client }: Target): ClusterCrds {
    if (cluster === LOCAL_CLUSTER) return this.localCrds;
    const crds = this.#remoteCrds.get(key) ?? new ClusterCrds(client);
    this.#remoteCrds.set(key, crds);
    return crds;
  }

  async #read(release: HelmRelease, { expectedCrds, shipmentsOnly }: ReadReleaseOptions): Promise<ReleaseReading> {
    const target = await this.#observer.targets.of(release);
    const { record, forbidden } = await readRecord(target, release, deployedSnapshot(release));
    const objects = record ? objectsInManifest(release, record.manifest) : objectsInInventory(release);
    const ofObjects = {
      usersOf: objects?.usersOf,
      unserved: objects && (await findUnserved(objects.kinds, this.#crdsOf(target))),
      recordGap: objects ? undefined : forbidden,
    };
    const download = (): ReturnType<SourceCharts['of']> => this.#sourceCharts.of(release);
    const deployed = await readDeployed(this.#observer, release, target, { record, download, expectedCrds });
    if ('cause' in deployed) return { ...ofObjects, gaps: [deployed] };

    const { chart, sourceChart } = deployed;
    const { crds, gaps } = await readShippedCrds(deployed, this.#crdsOf(target), {
      hooks: record?.hookCrds ?? [],
      deleted: await this.#deletedByUninstall(deployed),
      trustsHelm: expectedCrds !== undefined,
    });
    const isAtRest = isReady(release) && !(sourceChart && hasSourceMoved(release, sourceChart));
    const audited = {
      name: chart.identity.name,
      version: chart.identity.version,
      sourceVersion: sourceChart?.identity.version,
      cluster: target.cluster,
      deployed: deployedSnapshot(release) !== undefined,
      values: chart.values,
      crds,
      isComplete: isAtRest && gaps.length === 0,
      skipsSubcharts: !sourceChart && gaps.length === 0 && record?.hasDependencies === true,
      fluxOverwritesCrds: fluxOverwritesCrds(release, this.#observer.settings, record?.applyMethod ?? 'client-side'),
    };
    const reading = { ...ofObjects, gaps, chart: audited };
    const deployedObjects = objects ?? forbidden;
    // A release with a gap may lack its chart or its values, and is reported as not compared already.
    if (!deployedObjects || !audited.deployed || shipmentsOnly || deployed.gaps.length > 0) return reading;
    const found = await this.#unrendered(deployed, deployedObjects).catch((error: unknown) =>
      gapOf('capabilities', error),
    );
    return Array.isArray(found) ? { ...reading, unrendered: found } : { ...reading, gaps: [...gaps, found] };
  }

  /** Lists the CRDs that an uninstall would delete. Helm uninstalls its latest revision, even a failed one. */
  async #deletedByUninstall({ chart, known }: DeployedCrds): Promise<string[]> {
    const { release, target, config } = chart;
    if (!isInstalled(release) || config.templates === 'ignore') return [];
    const [latest] = historyOf(release);
    const { record: failed } = await readRecord(
      target,
      release,
      latest === deployedSnapshot(release) ? undefined : latest,
    );
    const templated = failed
      ? await crdsInManifest(this.#observer.charts, failed.manifest)
      : known.filter((crd) => crd.templated).map(({ manifest }) => manifest);
    return deletedByUninstall(templated).map(({ name }) => name);
  }

  /** `objects` is what Helm has deployed, or the reason why that is not known. */
  async #unrendered(
    deployed: DeployedCrds,
    objects: DeployedObjects | AuditGap,
  ): Promise<UnrenderedObjects[] | AuditGap> {
    const { release, target, chart } = deployed.chart;
    const cluster = this.#crdsOf(target);
    const late = await findLateApis(release, deployed.sourceChart?.chart ?? chart, cluster);
    if (late.length === 0) return [];
    if ('cause' in objects) return objects;
    const sourceChart = deployed.sourceChart ?? (await this.#sourceCharts.of(release));
    if ('cause' in sourceChart) return sourceChart;
    // The upgrade to the source's chart renders the release again.
    if (hasSourceMoved(release, sourceChart)) return [];
    const render = this.#observer.charts.renderWithApis.bind(this.#observer.charts, {
      ...deployed.chart,
      ...sourceChart,
    });
    const served = await cluster.servedResources();
    return findUnrendered({ release, render, deployed: objects.kinds, served, late });
  }
}
