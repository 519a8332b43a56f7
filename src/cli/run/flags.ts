import { Option, type Command } from 'commander';
import { helmBinary, kustomizeBinary, storageWaitMs, toggle, wholeNumber, withClusterOptions } from '../options.ts';
import type { RunFlags } from './command.ts';

export function defineRun(program: Command): void {
  withClusterOptions(
    program.command('run').description("run beside helm-controller. In a pod, the manager container's flags win"),
  )
    .option('--gate-addr <address>', 'the loopback address of the gate; empty switches the gate off', '127.0.0.1:9441')
    .option('--guard-addr <address>', 'the address of the guard, which is :9443 in a pod; empty switches the guard off')
    .option('--http-addr <address>', 'the address of /healthz, /readyz and /metrics; empty switches them off', ':9442')
    .option('--events-addr <url>', "the address of notification-controller; in a pod, the manager's if not given")
    .option('--watch-label-selector <selector>', 'serve only the HelmReleases with these labels')
    .addOption(toggle('--watch-all-namespaces', 'if false, serve only the namespace in $RUNTIME_NAMESPACE', true))
    .option('--concurrent <number>', 'how many releases the watch works on at once', wholeNumber(1), 4)
    .option(
      '--served-margin-ms <number>',
      'how long to wait after changing a CRD, so that other API servers catch up',
      wholeNumber(0),
      250,
    )
    .addOption(storageWaitMs())
    .addOption(helmBinary())
    .addOption(kustomizeBinary())
    .addOption(
      new Option('--log-level <level>', 'the least level to log')
        .choices(['trace', 'debug', 'info', 'error'])
        .default('info'),
    )
    .action(async (flags: RunFlags) => (await import('./command.ts')).run(flags));
}
