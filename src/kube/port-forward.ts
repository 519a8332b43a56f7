// Reaches a Service from outside the cluster, over the API server's port-forward WebSocket. The client library's
// PortForward does not fit: it drops the status and the message of a refusal, has no timeout for the handshake and no
// backpressure, and imports the generated API that the build leaves out.
import http from 'node:http';
import https from 'node:https';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import WebSocket from 'ws';
import { hasStatus, messageOf, TransientError } from '../errors.ts';
import { failureOf, KubeClient } from './client.ts';
import type { Connection } from './connection.ts';
import { resourcePath } from './objects.ts';
import { podBehind, type PodPort, type ServiceName } from './services.ts';

// Each message starts with the number of its channel, and each channel with the two bytes of the port.
const PROTOCOL = 'v4.channel.k8s.io';
const DATA_CHANNEL = 0;
const PORT_BYTES = 2;
const HANDSHAKE_MS = 15_000;

/** Wraps the WebSocket as a stream that an HTTP agent can use in place of a TCP socket. */
function streamOf(socket: WebSocket): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy: (error, done) => {
      socket.terminate();
      done(error);
    },
  });
  const channelsSeen = new Set<number | undefined>();
  socket.on('message', (message: Buffer) => {
    const [channel] = message;
    const payload = message.subarray(channelsSeen.has(channel) ? 1 : 1 + PORT_BYTES);
    channelsSeen.add(channel);
    if (payload.length === 0) return;
    if (channel !== DATA_CHANNEL) stream.destroy(new Error(payload.toString()));
    else if (!stream.push(payload)) socket.pause();
  });
  socket.on('error', (error) => stream.destroy(error)).on('close', () => stream.push(null));
  // An agent calls these methods on a connection that it keeps alive.
  const ignore = (): Duplex => stream;
  return Object.assign(stream, { setKeepAlive: ignore, setTimeout: ignore, ref: ignore, unref: ignore });
}

/** Opens one connection to a pod's port. The connection does not keep the process alive, so its user needs a timer. */
async function open(connection: Connection, { namespace, pod, port }: PodPort): Promise<Duplex> {
  const { server, agent } = connection;
  const path = `${server.pathname.replace(/\/$/, '')}${resourcePath('v1', 'pods', namespace, pod)}/portforward`;
  const credentials = await connection.credentials();
  const socket = new WebSocket(new URL(`${path}?ports=${port}`, server), PROTOCOL, {
    ...credentials,
    auth: credentials.auth ?? undefined,
    headers: { ...credentials.headers, 'User-Agent': 'flux-crds' },
    agent,
    perMessageDeflate: false,
    handshakeTimeout: HANDSHAKE_MS,
  });
  return new Promise((resolve, reject) => {
    socket.on('error', reject);
    socket.on('upgrade', (response) => response.socket.unref());
    socket.on('open', () => resolve(streamOf(socket)));
    socket.on('unexpected-response', (_request, response) => {
      void failureOf(response)
        .then(reject, reject)
        .finally(() => socket.terminate());
    });
  });
}

function agentThrough(connection: Connection, target: PodPort, secure: boolean): http.Agent {
  const agent = new (secure ? https : http).Agent({ keepAlive: true });
  agent.createConnection = (options, done) => {
    open(connection, target).then(
      (socket) => done?.(null, secure ? tls.connect({ ...(options as tls.ConnectionOptions), socket }) : socket),
      (error: unknown) => (done as (error: unknown) => void)(error),
    );
    return undefined;
  };
  return agent;
}

/** Returns an agent that reaches `url` with no local listener, or undefined if there is no such Service. */
export async function forwardTo(
  connection: Connection,
  service: ServiceName,
  url: URL,
): Promise<http.Agent | undefined> {
  const secure = url.protocol === 'https:';
  try {
    const target = await podBehind(new KubeClient(connection), service, Number(url.port) || (secure ? 443 : 80));
    if (!target) return undefined;
    // A trial connection makes a refusal show once, here, and not as the failure of each download.
    (await open(connection, target)).destroy();
    return agentThrough(connection, target, secure);
  } catch (error) {
    const cause = hasStatus(error, 403)
      ? `that takes get on services, list on pods, and get and create on pods/portforward in ${service.namespace}`
      : messageOf(error);
    throw new TransientError(`cannot forward a port to Service ${service.namespace}/${service.name}: ${cause}`, {
      cause: error,
    });
  }
}
