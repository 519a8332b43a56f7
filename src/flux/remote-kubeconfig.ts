// Connects to a remote cluster with the kubeconfig of a HelmRelease's Secret. A tenant writes that kubeconfig, so it is
// never handed to the client library, which would read the files and run the commands that it names.
import * as z from 'zod/mini';
import { parseYaml } from '../chart/yaml.ts';
import { InputError } from '../errors.ts';
import type { Connection, Credentials } from '../kube/connection.ts';
import { agentFor } from '../proxy.ts';

const text = z.nullish(z.string());
const Cluster = z.looseObject({
  server: z.string(),
  'tls-server-name': text,
  'proxy-url': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.nullish(z.boolean()),
});
const User = z.looseObject({
  token: text,
  username: text,
  password: text,
  'client-certificate-data': text,
  'client-key-data': text,
});
const Kubeconfig = z.object({
  'current-context': z.string(),
  contexts: z.array(z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: text }) })),
  clusters: z.array(z.object({ name: z.string(), cluster: Cluster })),
  users: z.nullish(z.array(z.object({ name: z.string(), user: z.nullish(User) }))),
});

const UNSUPPORTED = [
  'exec',
  'auth-provider',
  'tokenFile',
  'token-file',
  'client-certificate',
  'client-key',
  'certificate-authority',
];

const decode = (data: string | null | undefined): Buffer | undefined =>
  data ? Buffer.from(data, 'base64') : undefined;

function credentialsOf(cluster: z.infer<typeof Cluster>, user: z.infer<typeof User>): Credentials {
  return {
    ca: decode(cluster['certificate-authority-data']),
    servername: cluster['tls-server-name'] ?? undefined,
    rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
    cert: decode(user['client-certificate-data']),
    key: decode(user['client-key-data']),
    auth: user.username ? `${user.username}:${user.password ?? ''}` : undefined,
    headers: user.token ? { Authorization: `Bearer ${user.token.trim()}` } : {},
  };
}

/** Takes only inline settings from the current context. `file` names the kubeconfig in errors. */
export function connectRemote(data: Buffer, file: string, allowInsecureTls: boolean): Connection {
  const fail = (cause: string): never => {
    throw new InputError(`${file}: ${cause}`);
  };
  const parsed = Kubeconfig.safeParse(parseYaml({ file, data, line: 0 }));
  const config =
    parsed.data ??
    fail(`not a kubeconfig: ${parsed.error.issues[0]?.path.join('.') ?? ''} is missing or has the wrong type`);
  const context =
    config.contexts.find(({ name }) => name === config['current-context'])?.context ??
    fail('current-context names no context');
  const cluster =
    config.clusters.find(({ name }) => name === context.cluster)?.cluster ??
    fail('the current context names no cluster');
  const user = config.users?.find(({ name }) => name === context.user)?.user ?? {};

  const unsupported = UNSUPPORTED.find((field) => Boolean(cluster[field]) || Boolean(user[field]));
  if (unsupported)
    fail(`${unsupported} is not supported, because it runs a command or reads a file; use inline credentials`);
  if (cluster['insecure-skip-tls-verify'] && !allowInsecureTls)
    fail('insecure-skip-tls-verify needs the flag --insecure-kubeconfig-tls');
  const proxy = cluster['proxy-url'] || undefined;
  if (proxy && !(/^https?:\/\//.test(proxy) && URL.canParse(proxy)))
    fail('proxy-url is supported only with http or https');
  const server = URL.parse(cluster.server.includes('://') ? cluster.server : `https://${cluster.server}`);
  if (!server || !/^https?:$/.test(server.protocol)) return fail('server is not an http or https URL');

  // client-go sends no credentials in the clear, and neither do we.
  const credentials = server.protocol === 'https:' ? credentialsOf(cluster, user) : {};
  return {
    server,
    agent: agentFor(server, { proxy }),
    credentials: () => Promise.resolve(credentials),
    forgetCredentials: () => undefined,
  };
}
