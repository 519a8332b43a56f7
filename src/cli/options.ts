// The flags and argument parsers that several commands share.
import { InvalidArgumentError, Option, type Command } from 'commander';
import { messageOf } from '../errors.ts';
import { parseBoolean } from '../flux/manager-settings.ts';

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** `kubectl get crds -o name` puts the kind in front of each name. */
const KIND_PREFIX = /^(crds?|customresourcedefinition[\w.]*)\//;

export const namesFromArguments = (crds: readonly string[]): string[] => [
  ...new Set(crds.map((crd) => crd.trim().toLowerCase().replace(KIND_PREFIX, ''))),
];

export function wholeNumber(minimum: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < minimum)
      throw new InvalidArgumentError(`It must be a whole number, at least ${minimum}.`);
    return Number(text);
  };
}

/** Defines a boolean flag in Go's style: `--flag` or `--flag=false`. */
export function toggle(flag: string, description: string, fallback: boolean): Option {
  const option = new Option(`${flag} [boolean]`, description).default(fallback).preset('true');
  // Commander would take a flag that starts with --no- for the negation of another.
  option.negate = false;
  return option.argParser((text) => {
    try {
      return parseBoolean(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  });
}

export const helmBinary = (): Option =>
  new Option('--helm-binary <path>', 'the helm program, which renders charts').default('helm');
/** The API server gives a write 34 s (apiserver: pkg/endpoints/handlers/rest.go). */
export const storageWaitMs = (): Option =>
  new Option('--storage-wait-ms <number>', 'how long a migration waits for writes to the earlier storage version')
    .argParser(wholeNumber(0))
    .default(35_000);
export const plainHttp = (): Option => new Option('--plain-http', 'let an oci:// reference be pulled without TLS');
export const output = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'the output format').choices(formats).default('table');

export const kustomizeBinary = (): Option =>
  new Option(
    '--kustomize-binary <path>',
    'the kustomize program, which runs post-renderers and builds folders',
  ).default('kustomize');

export function withChartOptions(command: Command): Command {
  return command
    .option('-f, --values <file>', 'a values file or a HelmRelease, or - for standard input; may be repeated', repeated)
    .option('--set <key=value>', 'values as in helm --set; may be repeated', repeated)
    .option('--exclude <names>', 'CRD names or globs to leave out, as in crds.exclude; may be repeated', repeated)
    .option('--templates', 'also take the CRDs that templates/ renders')
    .addOption(plainHttp())
    .addOption(helmBinary());
}

export function withConnectionOptions(command: Command): Command {
  return command
    .option('--kubeconfig <file>', "the kubeconfig; otherwise $KUBECONFIG, the pod's service account or ~/.kube/config")
    .option('--context <name>', "the kubeconfig's context; otherwise its current one");
}

export function withClusterOptions(command: Command): Command {
  return withConnectionOptions(command)
    .option('--default-service-account <name>', 'the service account of a release that names none')
    .addOption(toggle('--no-cross-namespace-refs', "deny sources outside the release's namespace", false))
    .addOption(toggle('--insecure-kubeconfig-tls', "let a release's kubeconfig skip TLS verification", false))
    .option('--feature-gates <gates>', "helm-controller's feature gates, such as UseHelm3Defaults=true");
}
