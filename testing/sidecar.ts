import { get } from 'node:http';
import { startCli, until } from './process.ts';
import { serve } from './servers.ts';

/** Starts the built program, as the image does. */
export async function startSidecar({ kubeconfig, gatePort, guard = false, args = [], env = {} }) {
  const flags = [
    `--kubeconfig=${kubeconfig}`,
    `--gate-addr=${gatePort ? `127.0.0.1:${gatePort}` : ''}`,
    `--guard-addr=${guard ? '127.0.0.1:0' : ''}`,
    '--http-addr=127.0.0.1:0',
    ...args,
  ];
  const child = startCli(['run', ...flags], { env });
  const logs = () =>
    child.output.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const listening = () => logs().find(({ msg }) => msg === 'listening');
  await until('the sidecar to listen', () => listening() || !child.isRunning(), { intervalMs: 20 }).catch((error) =>
    Promise.reject(new Error(`The sidecar hangs: ${child.output.stderr}`, { cause: error })),
  );
  if (!listening()) throw new Error(`The sidecar exited with ${(await child.exited).code}: ${child.output.stderr}`);
  const { httpPort } = listening();
  const http = (path) => fetch(`http://127.0.0.1:${httpPort}${path}`);
  const metrics = async () => (await http('/metrics')).text();
  const ready = () => until('the sidecar to be ready', async () => (await http('/readyz')).ok, { intervalMs: 20 });
  /** Waits until the guard is up, or has said that it is off. Returns whether it is up. */
  const guardStarted = async () => {
    const hasStarted = () => logs().findLast(({ msg }) => /^the guard is (up|off)$/.test(msg));
    return (await until('the guard to start', hasStarted, { intervalMs: 20 })).msg === 'the guard is up';
  };
  return { ...child, flags, logs, http, metrics, ready, guardStarted };
}

/** Asks the gate for an artifact, without following its redirect. */
export function askGate(port, url) {
  const { pathname, search } = new URL(url, 'http://source');
  return new Promise((resolve, reject) => {
    get({ host: '127.0.0.1', port, path: pathname + search }, (response) => {
      response
        .resume()
        .on('end', () =>
          resolve({ status: response.statusCode, phrase: response.statusMessage, location: response.headers.location }),
        );
    }).on('error', reject);
  });
}

/** Stands in the gate's place for helm-controller. `answer` gets the request's path, and returns what `askGate` does. */
export async function startGateRelay(answer) {
  const server = await serve(async (request, response) => {
    try {
      const { status, phrase, location } = await answer(request.url);
      response.writeHead(status, phrase, location && { Location: location }).end();
    } catch {
      // The sidecar is down, or the world has ended.
      request.socket.destroy();
    }
  });
  return { port: Number(new URL(server.url).port), stop: server.stop };
}
