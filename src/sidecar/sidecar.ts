// The process behind `flux-crds run`: it opens the ports, reads helm-controller's flags, and starts the runtime.
import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { hostname } from 'node:os';
import { isTransient, messageOf } from '../errors.ts';
import { settingsFromPod, type ManagerSettings, type Pod } from '../flux/manager-settings.ts';
import { resourcePath } from '../kube/objects.ts';
import { pause, withTimeout } from '../concurrency.ts';
import { gateServer } from './gate/server.ts';
import { Metrics } from './metrics.ts';
import { probeServer } from './probes.ts';
import { startRuntime, type Runtime, type RuntimeOptions } from './runtime.ts';
import type { Address } from './guard/guard.ts';

export interface SidecarOptions extends Pick<
  RuntimeOptions,
  'client' | 'guard' | 'concurrent' | 'servedMarginMs' | 'storageWaitMs' | 'helmBinary' | 'kustomizeBinary' | 'log'
> {
  readonly gateAddr: Address | undefined;
  readonly httpAddr: Address | undefined;
  /** The settings from the sidecar's own flags. In a pod, the flags of the manager container replace them. */
  readonly settings: ManagerSettings;
  readonly pod: { readonly namespace: string; readonly name: string } | undefined;
}

type PodSettings = Pick<RuntimeOptions, 'settings' | 'pod'>;

const SETTINGS_RETRY_MS = 2000;
const READY_AFTER_MS = 5000;

async function readPodSettings({ client, settings, pod }: SidecarOptions): Promise<PodSettings> {
  if (!pod) return { settings };
  const object = await client.request<Pod>(resourcePath('v1', 'pods', pod.namespace, pod.name));
  const read = settingsFromPod(object);
  return {
    settings: { ...read, eventsAddr: settings.eventsAddr || read.eventsAddr },
    pod: {
      namespace: pod.namespace,
      hostname: object.spec.hostNetwork ? hostname() : (object.spec.hostname ?? pod.name),
    },
  };
}

async function listen(server: Server, address: Address | undefined): Promise<number | undefined> {
  if (!address) return undefined;
  await once(server.listen(address.port, address.host), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Runs until `signal` aborts and the work in flight is done. */
export async function runSidecar(options: SidecarOptions, signal: AbortSignal): Promise<void> {
  const { log, settings } = options;
  const firstRuntime = Promise.withResolvers<Runtime>();
  let runtime: Runtime | undefined;
  let ready = false;

  const metrics = new Metrics(() => runtime?.readings(), options.guard !== undefined);
  const gate = gateServer(async (path) => (runtime ?? (await firstRuntime.promise)).gate.answer(path), metrics, log);
  const probes = probeServer(metrics, () => ready);
  // The gate listens before the probes do, because the startup probe lets helm-controller start.
  const gatePort = await listen(gate, options.gateAddr);
  const httpPort = await listen(probes, options.httpAddr).catch((error: unknown) => {
    // An open gate would keep the process alive, with nothing behind it to answer helm-controller.
    gate.close().closeAllConnections();
    throw error;
  });
  log.info({ gatePort, httpPort }, 'listening');
  void withTimeout(
    READY_AFTER_MS,
    firstRuntime.promise.then(({ started }) => started),
  ).then(() => (ready = true));

  const start = async (podSettings: PodSettings): Promise<void> => {
    await runtime?.stop();
    runtime = startRuntime({
      ...options,
      pod: undefined,
      ...podSettings,
      gated: options.gateAddr !== undefined,
      metrics,
    });
    firstRuntime.resolve(runtime);
  };
  for (let failure: string | undefined; !signal.aborted;) {
    try {
      const podSettings = await readPodSettings(options);
      await start(podSettings);
      log.info({ ...podSettings.settings, eventsAddr: undefined }, 'started');
      break;
    } catch (error) {
      if (failure !== messageOf(error))
        log.error({ error: messageOf(error) }, "cannot read helm-controller's flags, so no CRD is written");
      failure = messageOf(error);
      // Until the flags can be read, releases without a policy pass, and the others are held with this cause.
      const unreadable = `helm-controller's flags cannot be read from its pod, so no CRD is written: ${failure}`;
      if (!runtime && !isTransient(error))
        await start({ settings: { ...settings, externalArtifacts: true, unreadable } });
      await pause(SETTINGS_RETRY_MS, signal);
    }
  }

  if (!signal.aborted) await once(signal, 'abort');
  log.info('finishing the work in flight');
  // A kept-alive connection would stay open after its last answer.
  const closer = setInterval(() => gate.closeIdleConnections(), 50);
  await new Promise((resolve) => gate.close(resolve));
  clearInterval(closer);
  await runtime?.stop();
  probes.close().closeAllConnections();
  log.info('stopped');
}
