import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from './ports.ts';
import { start, until } from './process.ts';

export const FLUX_BIN_DIR = process.env.FLUX_BIN_DIR;

/** Runs the helm-controller and source-controller of FLUX_BIN_DIR on loopback, for one namespace. */
export async function startRealFlux({ kube, namespace, gatePort, folder }) {
  const [storage, sourceHealth, helmHealth] = [await freePort(), await freePort(), await freePort()].map(
    (port) => `127.0.0.1:${port}`,
  );
  const env = { KUBECONFIG: kube.kubeconfig, RUNTIME_NAMESPACE: namespace, HOME: folder };
  const common = ['--metrics-addr=0', '--watch-all-namespaces=false'];
  mkdirSync(join(folder, 'storage'), { recursive: true });
  const controllers = [
    start(
      join(FLUX_BIN_DIR, 'source-controller'),
      [
        ...common,
        `--health-addr=${sourceHealth}`,
        `--storage-path=${join(folder, 'storage')}`,
        `--storage-addr=${storage}`,
        `--storage-adv-addr=${storage}`,
      ],
      { env },
    ),
    start(join(FLUX_BIN_DIR, 'helm-controller'), [...common, `--health-addr=${helmHealth}`], {
      env: { ...env, ...(gatePort && { SOURCE_CONTROLLER_LOCALHOST: `127.0.0.1:${gatePort}` }) },
    }),
  ];
  for (const address of [sourceHealth, helmHealth])
    await until('the controllers of Flux', async () => (await fetch(`http://${address}/readyz`)).ok);
  return {
    logs: () => controllers.map(({ output }) => output.stderr.slice(-6000)).join('\n'),
    stop: () => Promise.all(controllers.map(({ stop }) => stop())),
  };
}
