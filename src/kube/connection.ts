import { existsSync } from 'node:fs';
import type http from 'node:http';
import type https from 'node:https';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { InputError } from '../errors.ts';
import { agentFor } from '../proxy.ts';

export type Credentials = Pick<
  https.RequestOptions,
  'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized' | 'auth'
> & {
  readonly headers?: http.OutgoingHttpHeaders;
};

/** Where a cluster is, and how to sign in to it. */
export interface Connection {
  readonly server: URL;
  readonly agent: http.Agent;
  credentials(): Promise<Credentials>;
  /** Called when the server has rejected the credentials, so that cached ones are not used again. */
  forgetCredentials(): void;
}

export const isInCluster = (kubeconfig: string | undefined): boolean =>
  !kubeconfig && !process.env.KUBECONFIG && Boolean(process.env.KUBERNETES_SERVICE_HOST);

const CREDENTIALS_LIFETIME_MS = 30_000;

export interface ConnectionFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** Connects with the given file, else $KUBECONFIG, else the pod's service account, else ~/.kube/config. */
export function connect({ kubeconfig: file, context }: ConnectionFlags): Connection & { readonly namespace: string } {
  const inCluster = isInCluster(file);
  if (!file && !inCluster && !process.env.KUBECONFIG && !existsSync(join(homedir(), '.kube', 'config'))) {
    throw new InputError('no kubeconfig was found; pass --kubeconfig or set KUBECONFIG');
  }
  const load = (): KubeConfig => {
    const config = new KubeConfig();
    if (file) config.loadFromFile(file);
    else if (inCluster) config.loadFromCluster();
    else config.loadFromDefault();
    if (context) config.setCurrentContext(context);
    return config;
  };
  const first = load();
  const chosen = first.getContextObject(first.getCurrentContext());
  if (context && !chosen) throw new InputError(`the kubeconfig has no context ${JSON.stringify(context)}`);
  const cluster = first.getCurrentCluster();
  if (!cluster) throw new InputError('the kubeconfig has no current cluster');
  const server = new URL(cluster.server);

  // The kubeconfig is loaded anew each time, because the library would keep a rotated token for another minute.
  const read = async (): Promise<Credentials> => {
    const options: https.RequestOptions & Credentials = {};
    await load().applyToHTTPSOptions(options);
    const { ca, cert, key, servername, rejectUnauthorized = true, auth, headers } = options;
    return { ca, cert, key, servername, rejectUnauthorized, auth, headers };
  };
  let cached: { credentials: Credentials; until: number } | undefined;
  return {
    server,
    namespace: chosen?.namespace || 'default',
    // A pod reaches its own API server directly, even if NO_PROXY does not say so.
    agent: agentFor(server, { proxy: inCluster ? '' : cluster.proxyUrl }),
    credentials: async () => {
      if (!cached || cached.until < Date.now())
        cached = { credentials: await read(), until: Date.now() + CREDENTIALS_LIFETIME_MS };
      return cached.credentials;
    },
    forgetCredentials: () => {
      cached = undefined;
    },
  };
}
