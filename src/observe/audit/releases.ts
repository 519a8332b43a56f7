// Reads what one HelmRelease has deployed, and compares that with its target cluster. Nothing is written.
import type { AuditedChart, AuditedRelease, UnrenderedObjects } from '../../audit/audited.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import type { RenderedChart } from '../../chart/render/render.ts';
import { once } from '../../concurrency.ts';
import { hasStatus } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { deployedSnapshot, fluxOverwritesCrds, historyOf, isInstalled, isReady } from '../../flux/release.ts';
import { readStoredRevision, type StoredRevision } from '../../flux/stored-revision.ts';
import { LOCAL_CLUSTER, Targets, type Target } from '../../flux/targets.ts';
import type { HelmRelease, Snapshot } from '../../flux/types.ts';
import { ClusterCrds } from '../../inventory/cluster-crds.ts';
import { gapOf, type Gap } from '../../inventory/gaps.ts';
import { deletedByUninstall } from '../../plan/deletion/uninstall.ts';
import { crdsInManifest, hasSourceMoved, readDeployedCrds, readSourceChart } from '../cluster/deployed.ts';
import type { ChartReaders, DeployedCrds } from '../cluster/deployed.ts';
import { findUnserved, objectsInInventory, objectsInManifest, type DeployedObjects } from './deployed-objects.ts';
import { findKeepValue } from './keep-value.ts';
import { findLateApis, findUnrendered } from './not-rendered.ts';
import { readShippedCrds } from './shipped-crds.ts';

export interface ReadReleaseOptions {
  /**
   * The CRDs that have the release's labels. `status` passes them, and the release is then read from Helm's record
   * alone if that has them all.
   */
  readonly expectedCrds?: readonly string[];
  /** The release is only read for the CRDs that it ships and uses, because no finding on it will be shown. */
  readonly shipmentsOnly?: boolean;
}

type ReleaseReading = Omit<AuditedRelease, 'release' | 'helmRelease' | 'hold'>;

/** Returns Helm's record of a revision, or the gap if the user may not read it. */
async function readRecord(
  { client }: Target,
  release: HelmRelease,
  snapshot: Snapshot | undefined,
): Promise<{ record?: StoredRevision; forbidden?: Gap }> {
  try {
    return { record: await readStoredRevision(client, release, snapshot) };
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return { forbidden: gapOf('record', error) };
  }
}

export class ReleaseReader {
  readonly localCrds: ClusterCrds;
  readonly #remoteCrds = new Map<string, ClusterCrds>();
  readonly #readers: ChartReaders;
  readonly #targets: Targets;

  constructor(readers: ChartReaders) {
    this.localCrds = new ClusterCrds(readers.api.client);
    this.#readers = readers;
    this.#targets = new Targets(readers.api.client, readers.settings);
  }

  async read(release: HelmRelease, { expectedCrds, shipmentsOnly }: ReadReleaseOptions): Promise<ReleaseReading> {
    const target = await this.#targets.of(release);
    const snapshot = deployedSnapshot(release);
    const { record, forbidden } = await readRecord(target, release, snapshot);
    const objects = record ? objectsInManifest(release, record.manifest) : objectsInInventory(release);
    const usage = {
      usersOf: objects?.usersOf,
      unserved: objects && (await findUnserved(objects.kinds, this.#crdsOf(target))),
      recordGap: objects ? undefined : forbidden,
    };
    const config = readConfig(release);
    const deployed = await readDeployedCrds(this.#readers, { release, target, config }, record, expectedCrds);
    if ('cause' in deployed) return { ...usage, gaps: [deployed] };

    const { chart, gaps } = await this.#compare(deployed, record, expectedCrds !== undefined);
    const reading = { ...usage, gaps, chart };
    const deployedObjects = objects ?? forbidden;
    // A release with a gap may lack its chart or its values, and is reported as not compared already.
    if (!deployedObjects || !snapshot || shipmentsOnly || deployed.gaps.length > 0) return reading;
    const found = await this.#unrendered(deployed, deployedObjects).catch((error: unknown) =>
      gapOf('capabilities', error),
    );
    return Array.isArray(found) ? { ...reading, unrendered: found } : { ...reading, gaps: [...gaps, found] };
  }

  async findKeepValue({ helmRelease: release, chart }: AuditedRelease, crds: string[]): Promise<string | undefined> {
    const sourceChart = await readSourceChart(this.#readers, release);
    if (!chart || 'cause' in sourceChart) return undefined;
    const target = await this.#targets.of(release);
    const served = await this.#crdsOf(target).servedResources();
    const config = readConfig(release);
    return findKeepValue(sourceChart.chart, chart.values, crds, (values) =>
      this.#readers.charts.renderWithApis({ ...sourceChart, release, target, config, values }, served),
    );
  }

  #crdsOf({ cluster, key, client }: Target): ClusterCrds {
    return cluster === LOCAL_CLUSTER ? this.localCrds : once(this.#remoteCrds, key, () => new ClusterCrds(client));
  }

  /** Compares the deployed chart's CRDs with the live ones. */
  async #compare(
    deployed: DeployedCrds,
    record: StoredRevision | undefined,
    skipsUntouchedTemplates: boolean,
  ): Promise<{ chart: AuditedChart; gaps: Gap[] }> {
    const { sourceChart } = deployed;
    const { release, target, identity, values } = deployed.chart;
    const { crds, gaps } = await readShippedCrds(deployed, this.#crdsOf(target), {
      hooks: record?.hookCrds ?? [],
      deleted: await this.#deletedByUninstall(deployed),
      skipsUntouchedTemplates,
    });
    const snapshot = deployedSnapshot(release);
    const isAtRest = isReady(release) && !(sourceChart && hasSourceMoved(release, sourceChart));
    const chart = {
      // Without Helm's record, `identity` is that of the source's chart, which Helm may not have deployed.
      name: snapshot?.chartName ?? identity.name,
      version: snapshot?.chartVersion ?? identity.version,
      sourceVersion: sourceChart?.identity.version,
      cluster: target.cluster,
      deployed: snapshot !== undefined,
      values,
      crds,
      isComplete: isAtRest && gaps.length === 0,
      skipsSubcharts: !sourceChart && gaps.length === 0 && record?.hasDependencies === true,
      fluxOverwritesCrds: fluxOverwritesCrds(release, this.#readers.settings, record?.applyMethod ?? 'client-side'),
    };
    return { chart, gaps };
  }

  /** Lists the CRDs that an uninstall would delete. Helm uninstalls its latest revision, even a failed one. */
  async #deletedByUninstall({ chart, exactCopies }: DeployedCrds): Promise<string[]> {
    const { release, target, config } = chart;
    if (!isInstalled(release) || config.templates === 'ignore') return [];
    const [latest] = historyOf(release);
    const failed = latest === deployedSnapshot(release) ? undefined : latest;
    const { record } = await readRecord(target, release, failed);
    const templated = record
      ? await crdsInManifest(this.#readers.charts, record.manifest)
      : exactCopies.filter((crd) => crd.templated).map(({ manifest }) => manifest);
    return deletedByUninstall(templated).map(({ name }) => name);
  }

  /** `objects` is what Helm has deployed, or the reason why that is not known. */
  async #unrendered(deployed: DeployedCrds, objects: DeployedObjects | Gap): Promise<UnrenderedObjects[] | Gap> {
    const { release, target, chart } = deployed.chart;
    const cluster = this.#crdsOf(target);
    const late = await findLateApis(release, deployed.sourceChart?.chart ?? chart, cluster);
    if (late.length === 0) return [];
    if ('cause' in objects) return objects;
    const sourceChart = deployed.sourceChart ?? (await readSourceChart(this.#readers, release));
    if ('cause' in sourceChart) return sourceChart;
    // The upgrade to the source's chart renders the release again.
    if (hasSourceMoved(release, sourceChart)) return [];
    const render = (apis: readonly ApiKind[]): Promise<RenderedChart> =>
      this.#readers.charts.renderWithApis({ ...deployed.chart, ...sourceChart }, apis);
    return findUnrendered({ release, render, deployed: objects.kinds, served: await cluster.servedResources(), late });
  }
}
