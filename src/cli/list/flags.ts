import type { Command } from 'commander';
import { output, withChartOptions } from '../options.ts';
import type { ListFlags } from './command.ts';

export function defineList(program: Command): void {
  withChartOptions(
    program
      .command('list')
      .description("show a chart's CRDs, and why each is in or out")
      .argument('<chart>', 'an archive, a folder or an oci:// reference'),
  )
    .option(
      '--release-name <name>',
      "the release's name, for --templates; otherwise the HelmRelease's, or release-name",
    )
    .option(
      '-n, --namespace <name>',
      "the release's namespace, for --templates; otherwise the HelmRelease's, or default",
    )
    .option('--kube-version <version>', "the Kubernetes version, for --templates; otherwise Helm's own")
    .addOption(output('table', 'name', 'yaml', 'json'))
    .action(async (chart: string, flags: ListFlags) => (await import('./command.ts')).list(chart, flags));
}
