import type { Command } from 'commander';
import { helmBinary, kustomizeBinary, output, wholeNumber, withConnectionOptions } from '../options.ts';
import type { AuditFlags } from './connect.ts';

/** Defines the flags that `audit` and `status` share. */
export function withAuditOptions(command: Command, timeoutSeconds: number): Command {
  command
    .option('-n, --namespace <name>', 'report only on what belongs to this namespace; otherwise on all')
    .option('-A, --all-namespaces', 'report on all namespaces, even with -n');
  return withConnectionOptions(command)
    .option(
      '--timeout <seconds>',
      'how long one release, or the objects of one CRD, may take',
      wholeNumber(1),
      timeoutSeconds,
    )
    .option('--source-addr <host:port>', 'download the artifacts from here, and forward no port')
    .option('--flux-namespace <name>', 'where the helm-controller Deployment is', 'flux-system')
    .addOption(helmBinary())
    .addOption(kustomizeBinary())
    .addOption(output('table', 'json'));
}

export function defineAudit(program: Command): void {
  const audit = program.command('audit').description("say what is wrong with a cluster's CRDs, and write nothing");
  withAuditOptions(audit, 60).action(async (flags: AuditFlags) => (await import('./command.ts')).audit(flags));
}
