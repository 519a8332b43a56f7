import { execFile, type ExecFileException } from 'node:child_process';
import { mkdtemp, readdir, readFile, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { InputError } from '../errors.ts';
import { MAX_CHART_BYTES, mebibytes } from './limits.ts';

// Downloads the chart of an oci:// argument by running `helm pull`, so that the argument means what it means to Helm.
// The charts of a checkout must be those that source-controller takes, and ChartFetcher pulls them.

const PULL_TIMEOUT_SECONDS = 120;
const PROBE_TIMEOUT_MS = 10_000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
/** OpenSSL gives one of these codes, depending on its version, when a server answers a TLS handshake in plain HTTP. */
const NOT_TLS = new Set(['ERR_SSL_WRONG_VERSION_NUMBER', 'ERR_SSL_PACKET_LENGTH_TOO_LONG']);

/** A chart in a Helm repository, as a HelmChart or a dependency names it. */
export interface ChartReference {
  /** The chart's name. */
  readonly ref: string;
  /** The URL of the Helm repository, HTTP or OCI. */
  readonly repo: string;
  /** A version or a range. The default is the latest version. */
  readonly version?: string;
  readonly plainHttp?: boolean;
}

interface OciReference {
  /** An oci:// URL, with `:tag`, `@digest` or neither. */
  readonly ref: string;
  /** A version or a range. Without one, Helm takes the URL's own version, or else the latest. */
  readonly version?: string;
  readonly plainHttp?: boolean;
}

export const isOci = (text: string): boolean => /^oci:\/\//i.test(text);

export const isLoopback = (hostname: string): boolean => LOOPBACK.test(hostname);

/** Takes the user, the password and the query out of each URL in a text. */
export const withoutCredentials = (text: string): string =>
  text.replace(/(?<=:\/\/)(?:[^/\s]*@|[^/\s]*:\S*@(?!sha\d+:))/g, '').replace(/(?<=:\/\/[^\s?"]*)\?[^\s"]*/g, '');

/** Decides how to reach an OCI registry. As with docker, a registry on loopback that has no TLS needs no flag. */
export async function usesPlainHttp({ ref, plainHttp }: OciReference): Promise<boolean> {
  if (plainHttp) return true;
  const { host, hostname } = new URL(ref);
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

/** Downloads a chart's archive with the user's own Helm settings and logins. */
export async function pullChart(reference: OciReference, helmBinary: string): Promise<Buffer> {
  const { ref, version } = reference;
  const refusal = (cause: string): InputError => new InputError(withoutCredentials(`cannot pull ${ref} (${cause})`));
  // Helm would quote a piece of a URL that it cannot read, and the piece may be the password.
  if (/\s/.test(ref) || !URL.canParse(ref)) throw new InputError("the chart's address is not a valid URL");
  if (!isOci(ref)) throw refusal('it is not an oci:// reference');

  const flags = version ? [`--version=${version}`] : [];
  if (await usesPlainHttp(reference)) flags.push('--plain-http');
  const folder = await mkdtemp(join(tmpdir(), 'flux-crds-'));
  try {
    const args = ['pull', `--destination=${folder}`, ...flags, '--', `oci${ref.slice(3)}`];
    const timeout = PULL_TIMEOUT_SECONDS * 1000;
    const running = promisify(execFile)(helmBinary, args, { timeout, killSignal: 'SIGKILL', maxBuffer: Infinity });
    running.child.stdin?.end();
    await running.catch((error: unknown) => {
      throw refusal(describeFailure(error as ExecFileException, helmBinary));
    });
    const [file] = await readdir(folder);
    if (file === undefined) throw refusal('helm saved no archive');
    if ((await stat(join(folder, file))).size > MAX_CHART_BYTES)
      throw refusal(`it is over Helm's limit of ${mebibytes(MAX_CHART_BYTES)}`);
    return await readFile(join(folder, file));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
