// The helm program always writes as the field manager `helm`, while helm-controller writes as `helm-controller`, on which
// flux-crds branches. So the stand-in's helm reaches the API server through a relay that changes the name.
import { writeFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { kubeconfigText } from './cluster.ts';
import { serve } from './servers.ts';

export const FIELD_MANAGER = 'helm-controller';

/** Returns a `kubeconfig` in `folder` whose every write is one of helm-controller's. */
export async function startManagerRelay(kube, folder) {
  const { headers: identity, ...tls } = kube.credentials;
  const agent = new Agent({ ...tls, keepAlive: true });
  const server = await serve((incoming, response) => {
    const url = new URL(incoming.url, kube.server);
    if (url.searchParams.has('fieldManager')) url.searchParams.set('fieldManager', FIELD_MANAGER);
    // The API server takes the name from the User-Agent if a write gives none.
    const headers = { ...incoming.headers, ...identity, host: url.host, 'User-Agent': FIELD_MANAGER };
    const upstream = request(url, { method: incoming.method, headers, agent }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => response.writableFinished || upstream.destroy());
    upstream.on('error', () => response.destroy());
    incoming.pipe(upstream);
  });
  const kubeconfig = join(folder, 'helm-kubeconfig');
  writeFileSync(kubeconfig, kubeconfigText(server.url, undefined, {}));
  return {
    kubeconfig,
    async stop() {
      agent.destroy();
      await server.stop();
    },
  };
}
