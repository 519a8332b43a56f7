import type { Command } from 'commander';
import { withAuditOptions } from '../audit/flags.ts';
import type { AuditFlags } from '../audit/connect.ts';

export function defineStatus(program: Command): void {
  const status = program
    .command('status')
    .description("list a cluster's CRDs with their owners, versions and states, and write nothing")
    .argument('[crd...]', 'the CRDs to show in full, such as widgets.example.com or widgets');
  withAuditOptions(status, 20).action(async (crds: string[], flags: AuditFlags) =>
    (await import('./command.ts')).status(crds, flags),
  );
}
