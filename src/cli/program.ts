import { Command, InvalidArgumentError, Option } from 'commander';
import packageJson from '../../package.json' with { type: 'json' };
import { messageOf } from '../errors.ts';
import { parseBoolean } from '../flux/manager-settings.ts';
import type { ListFlags } from './list.ts';
import type { PlanFlags } from './plan.ts';
import type { RunFlags } from './run.ts';

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`It must be a whole number, at least ${least}.`);
    return Number(text);
  };
}

/** A boolean in Go's style: `--flag` or `--flag=false`. */
function toggle(flag: string, description: string, fallback: boolean): Option {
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

const helmBinary = (): Option =>
  new Option('--helm-binary <path>', 'the helm program, for templated CRDs').default('helm');
const output = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'the output format').choices(formats).default('table');

const kustomizeBinary = (): Option =>
  new Option('--kustomize-binary <path>', 'the program that runs post-renderers over templated CRDs').default(
    'kustomize',
  );

function withChartOptions(command: Command): Command {
  return command
    .option('-f, --values <file>', 'a values file, or - for standard input; may be repeated', repeated)
    .option('--set <key=value>', 'values as in helm --set; may be repeated', repeated)
    .option('--exclude <names>', 'CRD names or globs to leave out, as in crds.exclude; may be repeated', repeated)
    .option('--templates', 'also take the CRDs that templates/ renders')
    .addOption(helmBinary());
}

function withClusterOptions(command: Command): Command {
  return command
    .option('--kubeconfig <file>', "the kubeconfig; otherwise $KUBECONFIG, the pod's service account or ~/.kube/config")
    .option('--default-service-account <name>', 'the service account of a release that names none')
    .addOption(toggle('--no-cross-namespace-refs', "deny sources outside the release's namespace", false))
    .addOption(toggle('--insecure-kubeconfig-tls', "let a release's kubeconfig skip TLS verification", false))
    .option('--feature-gates <gates>', "helm-controller's ExternalArtifact and AdditiveCELDependencyCheck gates");
}

/** Each command is loaded when it runs, so that `list` does not pay for the Kubernetes client. */
export function buildProgram(): Command {
  const program = new Command('flux-crds')
    .description(packageJson.description)
    .version(packageJson.version)
    .exitOverride();

  withClusterOptions(
    program.command('run').description("run beside helm-controller. In a pod, the manager container's flags win"),
  )
    .option('--gate-addr <address>', 'the loopback address of the gate; empty switches the gate off', '127.0.0.1:9441')
    .option('--http-addr <address>', 'the address of /healthz, /readyz and /metrics; empty switches them off', ':9442')
    .option('--events-addr <url>', "the address of notification-controller; in a pod, the manager's if not given")
    .option('--watch-label-selector <selector>', 'serve only the HelmReleases with these labels')
    .addOption(toggle('--watch-all-namespaces', 'if false, serve only the namespace in $RUNTIME_NAMESPACE', true))
    .option('--concurrent <number>', 'how many releases the watch works on at once', wholeNumber(1), 4)
    .option(
      '--served-margin-ms <number>',
      'how long to wait after a write, so that other API servers catch up',
      wholeNumber(0),
      250,
    )
    .addOption(helmBinary())
    .addOption(kustomizeBinary())
    .addOption(
      new Option('--log-level <level>', 'the least level to log')
        .choices(['trace', 'debug', 'info', 'error'])
        .default('info'),
    )
    .action(async (flags: RunFlags) => (await import('./run.ts')).run(flags));

  withChartOptions(
    program
      .command('list')
      .description("show a chart's CRDs, and why each is in or out")
      .argument('<chart>', 'an archive or a folder'),
  )
    .option('--release-name <name>', "the release's name, for --templates", 'release-name')
    .option('-n, --namespace <name>', "the release's namespace, for --templates", 'default')
    .option('--kube-version <version>', "the Kubernetes version, for --templates; otherwise Helm's own")
    .addOption(output('table', 'name', 'yaml', 'json'))
    .action(async (chart: string, flags: ListFlags) => (await import('./list.ts')).list(chart, flags));

  const plan = program
    .command('plan')
    .description('show what would happen to the CRDs, and write nothing')
    .argument('[chart]', 'an archive or a folder');
  withClusterOptions(withChartOptions(plan))
    .option('--release <namespace/name>', 'take the chart, values, annotations and identity from this HelmRelease')
    .option(
      '--flux-namespace <name>',
      'where the helm-controller Deployment is, whose flags win if it can be read',
      'flux-system',
    )
    .addOption(kustomizeBinary())
    .option('--source-addr <host:port>', 'download the artifact from here, as through kubectl port-forward')
    .option('--skip-dry-run', "leave out the API server's own check, which needs permission to write CRDs")
    .addOption(output('table', 'json'))
    .action(async (chart: string | undefined, flags: PlanFlags) => (await import('./plan.ts')).plan(chart, flags));

  return program;
}
