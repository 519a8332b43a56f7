// Turns the flags that `audit` and `status` share into a reader of the cluster, and runs it with a progress bar.
import type { AuditedCluster } from '../../audit/audited.ts';
import { FluxApi } from '../../flux/api.ts';
import { Artifacts } from '../../flux/artifacts.ts';
import { connect, type ConnectionFlags } from '../../kube/connection.ts';
import { SnapshotClient } from '../../kube/snapshot-client.ts';
import { ClusterReader, type AuditOptions } from '../../observe/audit/cluster.ts';
import { ChartReader } from '../../observe/cluster/charts.ts';
import { blindSpotsOf } from '../../report/audit-gaps.ts';
import { managerSettings } from '../cluster-flags.ts';
import { keepHeapSmall } from '../../heap.ts';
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

export async function readCluster(
  flags: AuditFlags,
  options: Pick<AuditOptions, 'depth' | 'isWanted'>,
): Promise<AuditedCluster> {
  keepHeapSmall();
  const connection = connect(flags);
  const api = new FluxApi(new SnapshotClient(connection));
  // `status` can list the CRDs of any cluster. An audit of a cluster without Flux is most likely one of the wrong cluster.
  if (options.depth === 'audit') await api.releasePath();
  const clusterFlags = { ...flags, noCrossNamespaceRefs: false, insecureKubeconfigTls: false };
  const settings = await managerSettings(api, clusterFlags, true);
  const charts = new ChartReader(Artifacts.fromOutside(connection, flags.sourceAddr), settings, flags, 'lasting');
  const progress = new Progress();
  const auditOptions = { ...options, namespace: namespaceFromFlags(flags), timeout: flags.timeout, progress };
  const reader = new ClusterReader({ api, settings, charts }, auditOptions);
  const cluster = await reader.read().finally(() => progress.clear());
  blindSpotsOf(cluster).forEach(warn);
  return cluster;
}
