import { InvalidArgumentError, type Command } from 'commander';
import { kustomizeBinary, output, withChartOptions, withClusterOptions } from '../options.ts';
import type { PlanFlags } from './command.ts';

/** An empty version, as from a variable that is not set, would otherwise stand for the latest. */
function chartVersion(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It must be a version or a range.');
  return text.trim();
}

export function definePlan(program: Command): void {
  const plan = program
    .command('plan')
    .description('show what would happen to the CRDs, and write nothing')
    .argument('[path...]', 'a chart (an archive, a folder or an oci:// reference), or files and folders of CRDs');
  withClusterOptions(withChartOptions(plan))
    .option('--release <[namespace/]name>', 'take the chart, values, annotations and identity from this HelmRelease')
    .option('--chart-version <version>', "pull this version of the chart from the HelmRelease's source", chartVersion)
    .option('--release-name <name>', 'plan the chart for the release of this name; otherwise for the one that runs it')
    .option('-n, --namespace <name>', "the release's namespace; for --release NAME, otherwise the context's")
    .option(
      '--flux-namespace <name>',
      'where the helm-controller Deployment is, whose flags win if it can be read',
      'flux-system',
    )
    .addOption(kustomizeBinary())
    .option('--source-addr <host:port>', 'download the artifacts from here, and forward no port')
    .option('--skip-dry-run', "leave out the API server's own check, which needs permission to write CRDs")
    .addOption(output('table', 'json'))
    .action(async (paths: string[], flags: PlanFlags) => (await import('./command.ts')).plan(paths, flags));
}
