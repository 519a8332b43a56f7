import { execFile, type ExecFileException } from 'node:child_process';
import { mkdir, mkdtemp, readdir, readFile, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { InputError } from '../errors.ts';
import { MAX_CHART_BYTES, mebibytes } from './limits.ts';

// Downloads a chart from an OCI registry or a Helm repository, by running `helm pull`.

const PULL_TIMEOUT_SECONDS = 120;
const PROBE_TIMEOUT_MS = 10_000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
/** OpenSSL gives one of these codes, depending on its version, when a server answers a TLS handshake in plain HTTP. */
const NOT_TLS = new Set(['ERR_SSL_WRONG_VERSION_NUMBER', 'ERR_SSL_PACKET_LENGTH_TOO_LONG']);

export interface ChartReference {
  /** An oci:// reference, with `:tag`, `@digest` or neither. If `repo` is set, this is the chart's name instead. */
  readonly ref: string;
  /** The URL of a Helm repository, HTTP or OCI. */
  readonly repo?: string;
  /** A version or a range. Without one, Helm takes the reference's own version, or else the latest. */
  readonly version?: string;
  readonly plainHttp?: boolean;
}

type Helm = (...args: string[]) => Promise<string>;

export const isOci = (text: string): boolean => /^oci:\/\//i.test(text);

export const isLoopback = (hostname: string): boolean => LOOPBACK.test(hostname);

const withoutTrailingSlash = (url: string): string => url.replace(/\/+$/, '');

/** Takes the user, the password and the query out of each URL in a text. */
export const withoutCredentials = (text: string): string =>
  text.replace(/(?<=:\/\/)(?:[^/\s]*@|[^/\s]*:\S*@(?!sha\d+:))/g, '').replace(/(?<=:\/\/[^\s?"]*)\?[^\s"]*/g, '');

/** Decides how to reach an OCI registry. As with docker, a registry on loopback that has no TLS needs no flag. */
export async function usesPlainHttp({ ref, repo, plainHttp }: ChartReference): Promise<boolean> {
  if (plainHttp) return true;
  const { host, hostname } = new URL(repo ?? ref);
  if (!isLoopback(hostname)) return false;
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  return fetch(`https://${host}/v2/`, { method: 'HEAD', redirect: 'manual', signal }).then(
    () => false,
    (error: unknown) => NOT_TLS.has((error as { cause?: { code?: string } }).cause?.code ?? ''),
  );
}

function describeFailure({ code, killed, message, stderr = '' }: ExecFileException, binary: string): string {
  if (typeof code === 'string')
    return `that needs the helm program, and ${binary} cannot be run (${code}). Install it, or name it with --helm-binary`;
  if (killed) return `helm took longer than ${PULL_TIMEOUT_SECONDS} s`;
  return (/^Error: ([^]*)/m.exec(stderr)?.[1] ?? message).replace(/\s+/g, ' ').trim();
}

/** Names the repository by its alias if it has one. Only then does Helm use the login that `helm repo add` stored. */
async function repositoryArguments(helm: Helm, name: string, repo: string): Promise<string[]> {
  // Helm 3 fails if no repository has been added.
  const added = JSON.parse(await helm('repo', 'list', '--output=json').catch(() => '[]')) as Record<string, string>[];
  const alias = added.find(({ url = '' }) => withoutTrailingSlash(url) === withoutTrailingSlash(repo))?.name;
  if (alias === undefined) return [`--repo=${repo}`, '--', name];
  await helm('repo', 'update', '--', alias);
  return ['--', `${alias}/${name}`];
}

async function pullInto(folder: string, helm: Helm, reference: ChartReference): Promise<void> {
  const { ref, repo, version } = reference;
  const pull = ['pull', `--destination=${folder}`, ...(version ? [`--version=${version}`] : [])];
  if (repo !== undefined && !isOci(repo)) {
    await helm(...pull, ...(await repositoryArguments(helm, ref, repo)));
    return;
  }
  const url = `oci${(repo === undefined ? ref : `${withoutTrailingSlash(repo)}/${ref}`).slice(3)}`;
  if (await usesPlainHttp(reference)) pull.push('--plain-http');
  await helm(...pull, '--', url);
}

/** Downloads a chart's archive with the user's own Helm settings and logins. */
export async function pullChart(reference: ChartReference, helmBinary: string): Promise<Buffer> {
  const { ref, repo } = reference;
  const refusal = (cause: string): InputError =>
    new InputError(withoutCredentials(`cannot pull ${ref}${repo === undefined ? '' : ` from ${repo}`} (${cause})`));
  // Helm would quote a piece of a URL that it cannot read, and the piece may be the password.
  if (/\s/.test(repo ?? ref) || !URL.canParse(repo ?? ref))
    throw new InputError("the chart's address is not a valid URL");
  if (repo === undefined && !isOci(ref)) throw refusal('it is not an oci:// reference');

  const scratch = await mkdtemp(join(tmpdir(), 'flux-crds-'));
  const folder = join(scratch, 'chart');
  // The user's cached indexes are neither trusted to be fresh nor changed.
  const env = { ...process.env, HELM_REPOSITORY_CACHE: join(scratch, 'indexes') };
  const deadline = Date.now() + PULL_TIMEOUT_SECONDS * 1000;
  const helm: Helm = async (...args) => {
    const timeout = Math.max(deadline - Date.now(), 1);
    const running = promisify(execFile)(helmBinary, args, { env, timeout, killSignal: 'SIGKILL', maxBuffer: Infinity });
    running.child.stdin?.end();
    const { stdout } = await running.catch((error: unknown) => {
      throw refusal(describeFailure(error as ExecFileException, helmBinary));
    });
    return stdout;
  };
  try {
    await mkdir(folder);
    await pullInto(folder, helm, reference);
    const [file] = await readdir(folder);
    if (file === undefined) throw refusal('helm saved no archive');
    if ((await stat(join(folder, file))).size > MAX_CHART_BYTES)
      throw refusal(`it is over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
    return await readFile(join(folder, file));
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
