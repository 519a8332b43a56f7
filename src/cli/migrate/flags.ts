import { Option, type Command } from 'commander';
import { storageWaitMs, withConnectionOptions } from '../options.ts';
import type { MigrateFlags } from './command.ts';

export function defineMigrate(program: Command): void {
  const migrate = program
    .command('migrate')
    .description("rewrite a CRD's objects, unchanged, so that its old API versions can be removed")
    .argument('[crd...]', 'names such as widgets.example.com');
  withConnectionOptions(migrate)
    .addOption(new Option('--all', 'migrate every CRD of the cluster that needs it').conflicts('to'))
    .option('--to <version>', 'the version to store the objects in; otherwise the storage version')
    .option('--dry-run', 'check and count, and write nothing')
    .addOption(storageWaitMs())
    .action(async (crds: string[], flags: MigrateFlags) => (await import('./command.ts')).migrate(crds, flags));
}
