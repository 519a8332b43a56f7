import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, own, type Json, type JsonObject } from '../../json.ts';
import { runProcess } from '../../process.ts';
import { basicAuthorization, type TlsSettings } from './download.ts';

// Reads the logins that `helm repo add`, `helm registry login` and `docker login` have stored, from where Helm reads them.

const HELPER_TIMEOUT_MS = 30_000;
const DOCKER_HUB = 'https://index.docker.io/v1/';

/** A user with a password, or a token that the registry's token service exchanges for access. */
export type RegistryLogin = { readonly authorization: string } | { readonly identityToken: string };

export interface RepositoryLogin {
  readonly authorization?: string;
  /** True after `helm repo add --pass-credentials`, which also sends the login to the other hosts of an index. */
  readonly passCredentials?: boolean;
  readonly tls?: TlsSettings;
}

/** Mirrors helm: pkg/helmpath. An empty variable counts as unset. */
function helmConfigFile(variable: string, name: string): string {
  const { HELM_CONFIG_HOME, XDG_CONFIG_HOME, APPDATA = '' } = process.env;
  const byPlatform: Record<string, string> = { darwin: join(homedir(), 'Library', 'Preferences'), win32: APPDATA };
  const configHome = XDG_CONFIG_HOME || (byPlatform[process.platform] ?? join(homedir(), '.config'));
  return process.env[variable] || join(HELM_CONFIG_HOME || join(configHome, 'helm'), name);
}

/** A missing file is empty. The parser's message is dropped, because it quotes the file. */
async function readConfig(file: string): Promise<JsonObject> {
  const text = await readFile(file, 'utf8').catch(() => '');
  try {
    return asObject(load(text, { json: true }) as Json);
  } catch {
    throw new InputError(`${file} cannot be parsed, so its logins cannot be used`);
  }
}

/** A helper fails if it has no login for the server, and the registry may well need none. */
async function askCredentialHelper(helper: string, server: string): Promise<RegistryLogin | undefined> {
  try {
    const signal = AbortSignal.timeout(HELPER_TIMEOUT_MS);
    const { status, stdout } = await runProcess(`docker-credential-${helper}`, ['get'], { stdin: server, signal });
    const { Username, Secret } = asObject(JSON.parse(stdout.toString()) as Json);
    if (status !== 0 || !Secret) return undefined;
    if (Username === '<token>') return { identityToken: asString(Secret) };
    return { authorization: basicAuthorization(asString(Username), asString(Secret)) };
  } catch {
    return undefined;
  }
}

const hostOf = (server: string): string => server.replace(/^https?:\/\/|\/.*/g, '');

/** Mirrors oras-go: registry/remote/credentials, which reads the format of Docker's config.json for Helm. */
async function loginIn(config: JsonObject, server: string): Promise<RegistryLogin | undefined> {
  const helper = asString(own(asObject(config.credHelpers), server)) || asString(config.credsStore);
  if (helper) return askCredentialHelper(helper, server);
  const auths = asObject(config.auths);
  const entry = own(auths, server) ?? Object.entries(auths).find(([key]) => hostOf(key) === hostOf(server))?.[1];
  const { auth, username, password, identitytoken } = asObject(entry);
  if (identitytoken) return { identityToken: asString(identitytoken) };
  if (auth) return { authorization: `Basic ${asString(auth)}` };
  return password ? { authorization: basicAuthorization(asString(username), asString(password)) } : undefined;
}

/** Helm's own login for the host comes before Docker's. */
export async function registryLogin(host: string): Promise<RegistryLogin | undefined> {
  const helmFile = helmConfigFile('HELM_REGISTRY_CONFIG', join('registry', 'config.json'));
  const dockerFile = join(process.env.DOCKER_CONFIG || join(homedir(), '.docker'), 'config.json');
  const server = host === 'registry-1.docker.io' ? DOCKER_HUB : host;
  return (await loginIn(await readConfig(helmFile), server)) ?? loginIn(await readConfig(dockerFile), server);
}

/** Returns what `helm repo add` has stored for the Helm repository at this URL. */
export async function repositoryLogin(url: string): Promise<RepositoryLogin> {
  const { repositories } = await readConfig(helmConfigFile('HELM_REPOSITORY_CONFIG', 'repositories.yaml'));
  const hasUrl = (entry: JsonObject): boolean => asString(entry.url).replace(/\/+$/, '') === url.replace(/\/+$/, '');
  const entries = asArray(repositories).map(asObject).filter(hasUrl);
  const entry = entries.find(({ password }) => password) ?? entries[0];
  if (!entry) return {};
  const [ca, cert, key] = await Promise.all(
    [entry.caFile, entry.certFile, entry.keyFile].map(async (file) => (file ? readFile(asString(file)) : undefined)),
  );
  return {
    authorization: entry.password ? basicAuthorization(asString(entry.username), asString(entry.password)) : undefined,
    passCredentials: entry.pass_credentials_all === true,
    tls: { ca, cert, key, skipVerify: entry.insecure_skip_tls_verify === true },
  };
}
