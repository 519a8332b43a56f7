// What `audit` and `status` share: the connection, and the reading of the cluster with its progress bar.
import type { AuditedCluster } from '../../audit/audited.ts';
import { unreadReleasesIn } from '../../audit/rules.ts';
import { InputError } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { Artifacts } from '../../flux/artifacts.ts';
import { connect, type ConnectionFlags } from '../../kube/connection.ts';
import { SnapshotClient } from '../../kube/snapshot-client.ts';
import { ClusterReader, type AuditOptions } from '../../observe/audit/cluster.ts';
import { ChartReader } from '../../observe/cluster/charts.ts';
import { counted, listOf } from '../../report/wording.ts';
import { managerSettings, settingsFromFlags } from '../cluster-flags.ts';
import { Progress } from '../progress.ts';
import { warn } from '../terminal.ts';

export interface AuditFlags extends ConnectionFlags {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly fluxNamespace: string;
  readonly sourceAddr?: string;
  readonly helmBinary: string;
  readonly kustomizeBinary: string;
  readonly timeout: number;
  readonly output: 'table' | 'json';
}

export const namespaceFromFlags = ({ allNamespaces, namespace }: AuditFlags): string | undefined =>
  allNamespaces ? undefined : namespace || undefined;

/** Warns of what the findings may lack, where no single finding can say so. */
function warnOfBlindSpots({ releases, otherReleases, listsAllNamespaces }: AuditedCluster): void {
  const withoutRecord = releases.filter(({ recordGap }) => recordGap).length;
  if (withoutRecord > 0)
    warn(`you may not get Helm's Secrets of ${counted(withoutRecord, 'HelmRelease')}, so a locked one may go unseen`);
  if (!releases.some(({ chart }) => chart?.crds.length)) return;
  if (!listsAllNamespaces) warn('you may not list the HelmReleases of other namespaces, so a shared CRD may go unseen');
  const unread = unreadReleasesIn(otherReleases);
  if (unread.length > 0)
    warn(`a CRD that is shared with ${listOf(unread, 3)} may go unseen: not all of theirs are known`);
}

export async function readCluster(
  flags: AuditFlags,
  options: Pick<AuditOptions, 'depth' | 'isWanted'>,
): Promise<AuditedCluster> {
  const connection = connect(flags);
  const api = new FluxApi(new SnapshotClient(connection));
  // `status` can list the CRDs of any cluster. An audit of a cluster without Flux is most likely one of the wrong cluster.
  if (options.depth === 'audit') await api.releasePath();
  const clusterFlags = { ...flags, noCrossNamespaceRefs: false, insecureKubeconfigTls: false };
  const settings = await managerSettings(api, clusterFlags).catch((error: unknown) => {
    // helm-controller's settings matter little to an audit, and a wrong guess is harmless because nothing is written.
    if (!(error instanceof InputError)) throw error;
    return settingsFromFlags(clusterFlags);
  });
  const charts = new ChartReader(Artifacts.fromOutside(connection, flags.sourceAddr), settings, flags, 'lasting');
  const progress = new Progress();
  const auditOptions: AuditOptions = {
    ...options,
    namespace: namespaceFromFlags(flags),
    timeoutSeconds: flags.timeout,
    onProgress: (label, done, total) => progress.show(label, done, total),
  };
  const reader = new ClusterReader({ api, settings, charts }, auditOptions);
  const cluster = await reader.read().finally(() => progress.clear());
  warnOfBlindSpots(cluster);
  return cluster;
}
