// `flux-crds run` checks its flags, and runs the sidecar until a signal ends it.
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { pino } from 'pino';
import { InputError } from '../../errors.ts';
import { KubeClient } from '../../kube/client.ts';
import { connect, isInCluster } from '../../kube/connection.ts';
import { isLoopback } from '../../proxy.ts';
import { parseSelector } from '../../kube/selector.ts';
import type { Address } from '../../sidecar/guard/guard.ts';
import { runSidecar, type SidecarOptions } from '../../sidecar/sidecar.ts';
import { settingsFromFlags, type ClusterFlags } from '../cluster-flags.ts';
import { exitOncePrinted } from '../exit.ts';
import { keepHeapSmall } from '../../heap.ts';

export interface RunFlags extends ClusterFlags {
  readonly gateAddr: string;
  readonly guardAddr?: string;
  readonly httpAddr: string;
  readonly eventsAddr?: string;
  readonly watchLabelSelector?: string;
  readonly watchAllNamespaces: boolean;
  readonly concurrent: number;
  readonly servedMarginMs: number;
  readonly storageWaitMs: number;
  readonly helmBinary: string;
  readonly kustomizeBinary: string;
  readonly logLevel: string;
}

function parseAddress(text: string, flag: string): Address | undefined {
  if (text === '') return undefined;
  const [, host, port] = /^(\[[\da-f:]+\]|[\w.-]*):(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) throw new InputError(`${flag} must be HOST:PORT, :PORT or empty`);
  if (flag === '--gate-addr' && !isLoopback(host ?? ''))
    throw new InputError(`${flag} must be a loopback address, such as 127.0.0.1:9441`);
  return { host: host?.replace(/[[\]]/g, '') || undefined, port: Number(port) };
}

/** Names the pod that we run in, if any. A pod's credentials prove that there is one, even if POD_NAME is not set. */
function podOf({ kubeconfig }: RunFlags): SidecarOptions['pod'] {
  const { POD_NAME, RUNTIME_NAMESPACE } = process.env;
  if (!POD_NAME && !isInCluster(kubeconfig)) return undefined;
  if (!RUNTIME_NAMESPACE && !isInCluster(kubeconfig))
    throw new InputError('POD_NAME is set, so RUNTIME_NAMESPACE must be too');
  return {
    name: POD_NAME || hostname(),
    namespace: RUNTIME_NAMESPACE || readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/namespace', 'utf8'),
  };
}

function guardOf({ guardAddr }: RunFlags, pod: SidecarOptions['pod']): SidecarOptions['guard'] {
  const address = parseAddress(guardAddr ?? (pod ? ':9443' : ''), '--guard-addr');
  if (address && !pod && [undefined, '0.0.0.0', '::'].includes(address.host))
    throw new InputError('outside a pod, --guard-addr needs the host at which the API server reaches this process');
  const namespace = pod?.namespace ?? (process.env.RUNTIME_NAMESPACE || 'flux-system');
  return address && { address, namespace, podName: pod?.name };
}

export async function run(flags: RunFlags): Promise<void> {
  const { eventsAddr = '', watchLabelSelector = '', watchAllNamespaces } = flags;
  const watchNamespace = watchAllNamespaces ? undefined : process.env.RUNTIME_NAMESPACE;
  if (!watchAllNamespaces && !watchNamespace)
    throw new InputError('--watch-all-namespaces=false needs RUNTIME_NAMESPACE');
  if (eventsAddr !== '' && !/^https?:\/\//.test(eventsAddr))
    throw new InputError('--events-addr must be an http or https URL');
  parseSelector(watchLabelSelector);

  keepHeapSmall();

  // The log lines have the same shape as those of Flux's controllers.
  const log = pino({
    level: flags.logLevel,
    base: { controller: 'flux-crds' },
    timestamp: () => `,"ts":"${new Date().toISOString()}"`,
    formatters: { level: (level) => ({ level }) },
  });
  const pod = podOf(flags);
  const options: SidecarOptions = {
    ...flags,
    gateAddr: parseAddress(flags.gateAddr, '--gate-addr'),
    httpAddr: parseAddress(flags.httpAddr, '--http-addr'),
    settings: { ...settingsFromFlags(flags), eventsAddr, watchLabelSelector, watchNamespace },
    pod,
    guard: guardOf(flags, pod),
    client: new KubeClient(connect(flags)),
    log,
  };

  const controller = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => controller.abort());
  // Every release waits for this process, so a bug in the reconcile of one release must not end it.
  process.on('unhandledRejection', (error) =>
    log.error({ error: error instanceof Error ? error.stack : String(error) }, 'unexpected error'),
  );
  await runSidecar(options, controller.signal);
  // Events whose delivery is still being retried would keep the process alive.
  exitOncePrinted(0);
}
