import { Command } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { defineAudit } from './commands/audit.ts';
import { defineList } from './commands/list.ts';
import { defineDiff } from './commands/diff.ts';
import { defineMigrate } from './commands/migrate.ts';
import { definePlan } from './commands/plan.ts';
import { defineRun } from './commands/run.ts';

/** Each command is loaded when it runs, so that `list` does not pay for the Kubernetes client. */
export function buildProgram(): Command {
  const program = new Command('flux-crds')
    .description(packageJson.description)
    .version(packageJson.version)
    .exitOverride();
  defineAudit(program);
  defineList(program);
  defineDiff(program);
  definePlan(program);
  defineMigrate(program);
  defineRun(program);
  return program;
}
