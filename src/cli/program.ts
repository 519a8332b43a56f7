import { Command } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { defineAudit } from './audit/flags.ts';
import { defineDiff } from './diff/flags.ts';
import { defineList } from './list/flags.ts';
import { defineMigrate } from './migrate/flags.ts';
import { definePlan } from './plan/flags.ts';
import { defineRun } from './run/flags.ts';
import { defineStatus } from './status/flags.ts';

/** Each command imports its code only when it runs, so that `list` does not load the Kubernetes client. */
export function buildProgram(): Command {
  const program = new Command('flux-crds')
    .description(packageJson.description)
    .version(packageJson.version)
    .exitOverride();
  defineStatus(program);
  defineAudit(program);
  defineList(program);
  defineDiff(program);
  definePlan(program);
  defineMigrate(program);
  defineRun(program);
  return program;
}
