// `flux-crds audit` reads every HelmRelease, has src/audit find what is wrong with its CRDs, and prints the findings.
import PQueue from 'p-queue';
import type { AuditedRelease } from '../../audit/audited.ts';
import { Auditor } from '../../audit/auditor.ts';
import { findingsOf } from '../../audit/rules.ts';
import { withTimeout } from '../../concurrency.ts';
import { hasStatus, InputError } from '../../errors.ts';
import { FluxApi } from '../../flux/api.ts';
import { Artifacts } from '../../flux/artifacts.ts';
import { parseHelmRelease } from '../../flux/parse-release.ts';
import { releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { connect } from '../../kube/connection.ts';
import { SnapshotClient } from '../../kube/snapshot-client.ts';
import { describeFindings } from '../../report/audit.ts';
import { listOf } from '../../report/wording.ts';
import { managerSettings, settingsFromFlags, unlessForbidden, type ClusterFlags } from '../cluster-flags.ts';
import { Progress } from '../progress.ts';
import { print, warn } from '../terminal.ts';
import { auditText, auditView } from './view.ts';

export interface AuditFlags extends ClusterFlags {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
  readonly fluxNamespace: string;
  readonly sourceAddr?: string;
  readonly helmBinary: string;
  readonly kustomizeBinary: string;
  readonly timeout: number;
  readonly output: 'table' | 'json';
}

/** An audit mostly waits for the network. With this many at once, a few releases that hang leave room for the rest. */
const RELEASES_AT_ONCE = 16;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

async function listReleases(api: FluxApi, namespace?: string): Promise<HelmRelease[]> {
  const pages = await Array.fromAsync(api.client.pages<HelmRelease>(await api.releasePath(namespace)));
  return pages.flatMap(({ items }) => items ?? []).map((release) => parseHelmRelease(release));
}

async function auditAll(
  auditor: Auditor,
  releases: readonly HelmRelease[],
  seconds: number,
): Promise<AuditedRelease[]> {
  const progress = new Progress();
  let done = 0;
  progress.show('HelmReleases', done, releases.length);
  const audited = await new PQueue({ concurrency: RELEASES_AT_ONCE }).addAll(
    releases.map((release) => async (): Promise<AuditedRelease> => {
      const result = await withTimeout(Math.min(seconds * 1000, LONGEST_TIMER_MS), auditor.audit(release));
      progress.show('HelmReleases', ++done, releases.length);
      return result ?? { release: releaseKey(release), gaps: [{ cause: 'timeout', seconds }] };
    }),
  );
  progress.clear();
  return audited;
}

/** Audits the releases of the other namespaces, because they may ship the same CRDs. */
async function auditOtherNamespaces(
  api: FluxApi,
  auditor: Auditor,
  { namespace, timeout }: AuditFlags,
): Promise<AuditedRelease[]> {
  const all = await listReleases(api).catch(unlessForbidden);
  if (!all) warn('you may not list the HelmReleases of other namespaces, so a shared CRD may go unseen');
  const others = await auditAll(
    auditor,
    all?.filter(({ metadata }) => metadata.namespace !== namespace) ?? [],
    timeout,
  );
  const unread = others.filter(({ gaps }) => gaps.some(({ crd }) => !crd)).map(({ release }) => release);
  if (unread.length > 0)
    warn(`a CRD that is shared with ${listOf(unread, 3)} may go unseen: not all of theirs are known`);
  return others;
}

export async function audit(flags: AuditFlags): Promise<void> {
  const namespace = flags.allNamespaces ? undefined : flags.namespace || undefined;
  const connection = connect(flags);
  const api = new FluxApi(new SnapshotClient(connection));
  const releases = await listReleases(api, namespace).catch((error: unknown) => {
    throw hasStatus(error, 403) && !namespace ? new InputError(`${error.message}. Name a namespace with -n`) : error;
  });
  if (namespace && releases.length === 0) warn(`there is no HelmRelease in namespace ${namespace}`);
  const settings = await managerSettings(api, flags).catch((error: unknown) => {
    // helm-controller's settings matter little to an audit, and a wrong guess is harmless because nothing is written.
    if (!(error instanceof InputError)) throw error;
    return settingsFromFlags(flags);
  });
  const auditor = new Auditor(api, settings, Artifacts.fromOutside(connection, flags.sourceAddr), flags);
  const audited = await auditAll(auditor, releases, flags.timeout);
  const mayShare = namespace !== undefined && audited.some(({ chart }) => chart?.crds.length);
  const others = mayShare ? await auditOtherNamespaces(api, auditor, flags) : [];

  const all = findingsOf([...audited, ...others])
    .slice(0, audited.length)
    .map(describeFindings);
  print(flags.output === 'json' ? JSON.stringify(auditView(all), null, 2).split('\n') : auditText(all));
  process.exitCode = all.some(({ findings }) => findings.length > 0) ? 1 : 0;
  // A release that ran out of time still has open requests, which would keep the process alive.
  process.stdout.write('', () => process.exit());
}
