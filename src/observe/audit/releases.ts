// Reads what one HelmRelease has deployed, and compares that with its target cluster. Nothing is written.
import type { AuditedRelease } from '../../audit/audited.ts';
import type { Manifest } from '../../chart/manifests.ts';
import { once } from '../../concurrency.ts';
import { hasStatus, unlessForbidden } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { readHelmRecord } from '../../flux/helm-storage.ts';
import { deployedSnapshot, fluxOverwritesCrds, historyOf, isInstalled, isReady } from '../../flux/release.ts';
import { readStoredRevision } from '../../flux/stored-revision.ts';
import { LOCAL_CLUSTER, Targets, type Target } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { ClusterCrds } from '../../inventory/cluster-crds.ts';
import { mayBeCustomResource } from '../../inventory/deployers.ts';
import { gapOf, type Gap } from '../../inventory/gaps.ts';
import { crdsInManifest, hasSourceMoved, readDeployedCrds, readSourceChart } from '../cluster/deployed.ts';
import type { ChartReaders, DeployedCrds } from '../cluster/deployed.ts';
import { deployedKindsOf, findUnserved } from './deployed-objects.ts';
import { findKeepValue } from './keep-value.ts';
import { findUnrendered } from './not-rendered.ts';
import { readShippedCrds } from './shipped-crds.ts';

export type ReleaseReading = Omit<AuditedRelease, 'release' | 'helmRelease'>;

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

  /**
   * A release that is not reported on is read only for the CRDs that it ships and uses. `status` passes the CRDs that
   * have the release's labels as `expectedCrds`, and nothing is downloaded if Helm's record has them all.
   */
  async read(release: HelmRelease, isReported: boolean, expectedCrds?: readonly string[]): Promise<ReleaseReading> {
    const target = await this.#targets.of(release);
    const cluster = this.#crdsOf(target);
    const snapshot = deployedSnapshot(release);
    let forbidden: Gap | undefined;
    const record = await readStoredRevision(target.client, release, snapshot).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      forbidden = gapOf('record', error);
      return undefined;
    });
    const kinds = deployedKindsOf(release, record?.manifest);
    const usage = kinds
      ? { objects: kinds.filter(mayBeCustomResource), unserved: await findUnserved(kinds, cluster) }
      : { recordGap: forbidden };
    const config = readConfig(release);
    const deployed = await readDeployedCrds(this.#readers, { release, target, config }, record, expectedCrds);
    if ('cause' in deployed) return { ...usage, gaps: [deployed] };

    const { crds, gaps } = await readShippedCrds(deployed, cluster, {
      hooks: record?.hookCrds ?? [],
      inLatestManifest: await this.#crdsInLatestManifest(deployed),
      skipsUntouchedTemplates: expectedCrds !== undefined,
    });
    const { sourceChart } = deployed;
    const { identity, values } = deployed.chart;
    const chart = {
      // Without Helm's record, `identity` is that of the source's chart, which Helm may not have deployed.
      name: snapshot?.chartName ?? identity.name,
      version: snapshot?.chartVersion ?? identity.version,
      sourceVersion: sourceChart?.identity.version,
      cluster: target.cluster,
      deployed: snapshot !== undefined,
      values,
      crds,
      isComplete: isReady(release) && gaps.length === 0 && !(sourceChart && hasSourceMoved(release, sourceChart)),
      skipsSubcharts: !sourceChart && gaps.length === 0 && record?.hasDependencies === true,
      fluxOverwritesCrds: fluxOverwritesCrds(release, this.#readers.settings, record?.applyMethod ?? 'client-side'),
    };
    const reading = { ...usage, gaps, chart };
    const deployedKinds = kinds ?? forbidden;
    // A release with a gap may lack its chart or its values, and is reported as not compared already.
    if (!deployedKinds || !snapshot || !isReported || deployed.gaps.length > 0) return reading;
    const found = await findUnrendered(this.#readers, cluster, deployed, deployedKinds).catch((error: unknown) =>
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

  /** Helm uninstalls its latest revision, which after a failed upgrade is not the deployed one. */
  async #crdsInLatestManifest({ chart: { release, target, config }, exactCopies }: DeployedCrds): Promise<Manifest[]> {
    if (!isInstalled(release) || config.templates === 'ignore') return [];
    const hasFailed = historyOf(release)[0] !== deployedSnapshot(release);
    const failed = hasFailed && (await readHelmRecord(target.client, release, 'latest').catch(unlessForbidden));
    if (failed) return crdsInManifest(this.#readers.charts, failed.manifest ?? '');
    return exactCopies.filter(({ templated }) => templated).map(({ manifest }) => manifest);
  }
}
