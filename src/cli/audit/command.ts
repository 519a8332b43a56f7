// `flux-crds audit` prints what is wrong with a cluster's CRDs.
import { findingsOf } from '../../audit/rules.ts';
import { describeFinding } from '../../report/audit.ts';
import { exitOncePrinted } from '../exit.ts';
import { print, printJson, warn } from '../terminal.ts';
import { namespaceFromFlags, readCluster, type AuditFlags } from './connect.ts';
import { auditText, auditView } from './view.ts';

export async function audit(flags: AuditFlags): Promise<void> {
  const namespace = namespaceFromFlags(flags);
  const cluster = await readCluster(flags, { depth: 'audit' });
  if (namespace && cluster.releases.length + cluster.crds.length === 0)
    warn(`there is no HelmRelease in namespace ${namespace}, and no owner of a CRD`);

  const scope = { isWholeCluster: namespace === undefined, context: flags.context };
  const findings = findingsOf(cluster).map((finding) => describeFinding(finding, scope));
  const releases = cluster.releases.map(({ release }) => release);
  if (flags.output === 'json') printJson(auditView(releases, findings));
  else print(auditText(releases, findings));
  // A release that ran out of time still has open requests, which would keep the process alive.
  exitOncePrinted(findings.some(({ isNote }) => !isNote) ? 1 : 0);
}
