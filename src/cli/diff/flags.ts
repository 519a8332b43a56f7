import { InvalidArgumentError, type Command } from 'commander';
import { helmBinary, kustomizeBinary, output, plainHttp, repeated } from '../options.ts';
import type { DiffFlags } from './arguments.ts';

function parseVariable(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, value = ''] = /^([A-Za-z_]\w*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('It must be NAME=VALUE.');
  return [...earlier, [name, value]];
}

function parseKubeVersion(text: string): string {
  if (!/^v?\d+\.\d+/.test(text)) throw new InvalidArgumentError('It must be a version, such as 1.34.0.');
  return text;
}

function parseApiVersions(text: string, earlier: string[] = []): string[] {
  const apis = text.split(/[\s,]+/).filter(Boolean);
  if (apis.some((api) => !/^[\w./-]+$/.test(api)))
    throw new InvalidArgumentError('Each must be GROUP/VERSION or GROUP/VERSION/KIND.');
  return [...earlier, ...apis];
}

export function defineDiff(program: Command): void {
  program
    .command('diff')
    .description('compare the CRDs of two charts, or of two checkouts of a Flux repo, without a cluster')
    .argument('[old]', 'a checkout, a file or folder of CRDs, or a chart: an archive, a folder or an oci:// reference')
    .argument('[new]', 'the same, after the change')
    .option('--base <ref>', 'compare the working tree with its merge base with this Git ref, in place of OLD and NEW')
    .option(
      '--path <folder>',
      "the cluster's folder in the checkouts; otherwise what a FluxInstance syncs, the only folder in clusters/, or the root",
    )
    .option(
      '--source <name>',
      'a further Flux source that is the checkout, as NAME or NAMESPACE/NAME, or as NAME=FOLDER if its artifact is that subfolder; may be repeated',
      repeated,
    )
    .option(
      '--substitute <name=value>',
      'a postBuild variable that the checkouts do not tell; may be repeated',
      parseVariable,
    )
    .option('-f, --values <file>', 'a values file for both charts, or - for standard input; may be repeated', repeated)
    .option('--set <key=value>', 'values for both charts, as in helm --set; may be repeated', repeated)
    .option('--exclude <names>', 'CRD names or globs to leave out of both charts; may be repeated', repeated)
    .option(
      '--kube-version <version>',
      "the Kubernetes version for templates and validation; otherwise Helm's own",
      parseKubeVersion,
    )
    .option(
      '-a, --api-versions <apis>',
      'further APIs that templates find in .Capabilities, separated by commas; may be repeated',
      parseApiVersions,
    )
    .option('--offline', 'fetch no source of a Kustomization')
    .option('--strict', 'exit with 2 if something changed that was not compared')
    .addOption(plainHttp())
    .addOption(helmBinary())
    .addOption(kustomizeBinary())
    .addOption(output('table', 'markdown', 'json'))
    .action(async (before: string | undefined, after: string | undefined, flags: DiffFlags) =>
      (await import('./command.ts')).diff(before, after, flags),
    );
}
