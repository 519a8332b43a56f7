import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { WebSocketServer } from 'ws';
import { pathOf } from './kube.ts';
import { listen } from './process.ts';

/**
 * A Node whose kubelet answers only the API server's port-forward requests. A pod's port leads to the loopback port
 * that `addPod` was given for it.
 */
export async function startKubelet({ kube, namespace, meta }) {
  const targets = new Map();
  const connections = [];
  // The API server does not check a kubelet's certificate, so its own will do.
  const [cert, key] = ['crt', 'key'].map((end) => readFileSync(join(dirname(kube.kubeconfig), `apiserver.${end}`)));
  const server = createServer({ cert, key });
  const sockets = new WebSocketServer({ server });
  sockets.on('connection', (socket, { url }) => {
    const { pathname, searchParams } = new URL(url, 'https://kubelet');
    const port = Number(searchParams.get('port'));
    const name = `${pathname.split('/').at(-1)}:${port}`;
    const send = (channel, data) => socket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]));
    connections.push(name);
    socket.on('error', () => {});
    for (const channel of [0, 1]) send(channel, [port % 256, port >> 8]);
    if (!targets.has(name)) return (send(1, `error forwarding port ${port}: connection refused`), socket.close());
    const pod = connect(targets.get(name), '127.0.0.1').on('error', () => {});
    pod.on('data', (data) => send(0, data)).on('close', () => socket.close());
    socket.on('message', (data) => data[0] === 0 && pod.write(data.subarray(1))).on('close', () => pod.destroy());
  });
  const node = await kube.apply({ apiVersion: 'v1', kind: 'Node', metadata: { name: namespace } });
  await kube.patch(`${pathOf(node)}/status`, {
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: await listen(server) } },
    },
  });

  return {
    connections,

    /** The pod has the label `app`, and its port 9090 is named `http`. */
    async addPod(name, app, { ready = true, leadsTo } = {}) {
      if (leadsTo) targets.set(`${name}:9090`, Number(new URL(leadsTo).port));
      const containers = [{ name: 'manager', image: 'none', ports: [{ name: 'http', containerPort: 9090 }] }];
      const metadata = meta(name, { labels: { app } });
      const pod = await kube.apply({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata,
        spec: { nodeName: namespace, containers },
      });
      const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False' }];
      await kube.patch(`${pathOf(pod)}/status`, { status: { phase: 'Running', conditions } });
    },

    addService: (app, port = { port: 80, targetPort: 'http' }) =>
      kube.apply({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: meta(app),
        spec: { selector: { app }, ports: [port] },
      }),

    async stop() {
      for (const socket of sockets.clients) socket.terminate();
      server.close().closeAllConnections();
      await kube.delete(pathOf(node));
    },
  };
}
