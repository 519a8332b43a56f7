import type { Command } from 'commander';
import { helmBinary, kustomizeBinary, output, wholeNumber, withConnectionOptions } from '../options.ts';
import type { AuditFlags } from './command.ts';

type ParsedFlags = Omit<AuditFlags, 'noCrossNamespaceRefs' | 'insecureKubeconfigTls'>;

export function defineAudit(program: Command): void {
  const audit = program
    .command('audit')
    .description("say what is wrong with the CRDs of a cluster's HelmReleases, and write nothing")
    .option('-n, --namespace <name>', 'report only on the HelmReleases of this namespace; otherwise on all')
    .option('-A, --all-namespaces', 'report on all namespaces, even with -n');
  withConnectionOptions(audit)
    .option('--timeout <seconds>', 'how long one release may take', wholeNumber(1), 60)
    .option('--source-addr <host:port>', 'download the artifacts from here, and forward no port')
    .option('--flux-namespace <name>', 'where the helm-controller Deployment is', 'flux-system')
    .addOption(helmBinary())
    .addOption(kustomizeBinary())
    .addOption(output('table', 'json'))
    .action(async (flags: ParsedFlags) =>
      (await import('./command.ts')).audit({ ...flags, noCrossNamespaceRefs: false, insecureKubeconfigTls: false }),
    );
}
