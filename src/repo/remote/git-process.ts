// Runs git against a server that a stranger may have chosen. The user's logins and configuration apply, except where
// they would allow another protocol, run a hook or ask a question.
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { mebibytes } from '../../chart/limits.ts';
import { InputError, messageOf } from '../../errors.ts';
import { runProcess, type ProcessOptions } from '../../process.ts';
import { withoutCredentials } from '../../urls.ts';
import { MAX_DOWNLOAD_BYTES, MAX_FETCH_SECONDS, MAX_LISTING_BYTES, MAX_SOURCE_BYTES } from '../limits.ts';
import { UnknowableError } from '../unknown.ts';

const SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.fsmonitor=false',
  'maintenance.auto=false',
  'gc.auto=0',
  // All that is downloaded stays in packs, whose size is watched.
  'fetch.unpackLimit=1',
  'fetch.uriProtocols=',
  'transfer.bundleURI=false',
].flatMap((setting) => ['-c', setting]);

const ENVIRONMENT = {
  // This list also holds after a redirect or an `insteadOf`, and wins over every `protocol.*.allow`.
  GIT_ALLOW_PROTOCOL: 'http:https:ssh',
  GIT_TERMINAL_PROMPT: '0',
  GIT_ASKPASS: '',
  GCM_INTERACTIVE: 'never',
  SSH_ASKPASS_REQUIRE: 'never',
  // A small pack can describe a huge file, which git would otherwise build in memory.
  GIT_ALLOC_LIMIT: String(MAX_SOURCE_BYTES),
  LC_ALL: 'C',
  // Inside a Git hook, these variables point to the user's own repository.
  GIT_WORK_TREE: undefined,
  GIT_INDEX_FILE: undefined,
  GIT_COMMON_DIR: undefined,
  GIT_OBJECT_DIRECTORY: undefined,
  GIT_ALTERNATE_OBJECT_DIRECTORIES: undefined,
  GIT_QUARANTINE_PATH: undefined,
};

const INTERRUPTS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const NEEDS_LOGIN =
  /could not read (Username|Password)|Authentication failed|returned error: 40[137]|Permission denied|Host key verification/;
const ANSWERED_WITH_ERROR =
  /returned error: \d|not found|does not appear to be a git repository|not valid: is this a git|not our ref|unadvertised object|not allowed|not supported|redirect|dumb http|attempting to allocate|remote error/i;
const CONNECTION_FAILED = /unable to access|Could not read from remote|hung up|early EOF|RPC failed|disconnect/;

/** Tells a server that answers with an error from one that cannot be reached, or that wants a login. */
export function gitFailure(output: string): InputError {
  // The lines that begin with `remote:` are the server's own words, and count for nothing.
  const stderr = output.replace(/^remote:.*/gm, '');
  if (NEEDS_LOGIN.test(stderr)) return new UnknowableError('it needs a login that git does not have');
  const lines = stderr.split(/\r?\n/).filter((line) => /^(fatal|error|ssh): /i.test(line));
  const cause = withoutCredentials(lines[0] ?? 'git failed')
    .replace(/^(fatal|error): (unable to access '[^']*': )?/i, '')
    .slice(0, 300);
  const isUnreachable = CONNECTION_FAILED.test(stderr) && !lines.some((line) => ANSWERED_WITH_ERROR.test(line));
  return isUnreachable ? new UnknowableError(cause) : new InputError(cause);
}

async function bytesIn(folder: string): Promise<number> {
  // git creates the folder, and renames the files in it, while they are counted.
  const names = await readdir(folder).catch(() => []);
  const files = await Promise.all(names.map((name) => stat(join(folder, name)).catch(() => ({ size: 0 }))));
  return files.reduce((sum, { size }) => sum + size, 0);
}

export interface GitCall extends Pick<ProcessOptions, 'stdin' | 'outputFile'> {
  /** A bare repository of our own, so that git reads no configuration from the checkout. */
  readonly gitDir: string;
  readonly args: readonly string[];
  /** Ends git once the fetch has had its time. */
  readonly signal: AbortSignal;
}

export async function runGit({ gitDir, args, signal, ...streams }: GitCall): Promise<string> {
  // Ctrl-C does not reach another session, and git must not go on downloading with nobody to watch its size. The
  // listeners come before the spawn, since a signal in between would end this process alone.
  const interrupt = new AbortController();
  const onInterrupt = (name: NodeJS.Signals): void => {
    interrupt.abort();
    process.kill(process.pid, name);
  };
  for (const name of INTERRUPTS) process.once(name, onInterrupt);
  const { status, exceeded, stdout, stderr } = await runProcess('git', [...SETTINGS, ...args], {
    ...streams,
    cwd: gitDir,
    env: { ...process.env, ...ENVIRONMENT, GIT_DIR: gitDir },
    // In a session of its own, neither git nor ssh has a terminal to ask on, and both can be ended together.
    detached: true,
    signal: AbortSignal.any([signal, interrupt.signal]),
    maxOutputBytes: MAX_LISTING_BYTES,
    watchdog: async () => (await bytesIn(join(gitDir, 'objects/pack'))) > MAX_DOWNLOAD_BYTES,
  })
    .catch((error: unknown) => Promise.reject(new Error(`that needs the git program (${messageOf(error)})`)))
    .finally(() => INTERRUPTS.forEach((name) => process.off(name, onInterrupt)));
  if (exceeded === 'time') throw new UnknowableError(`it took longer than ${MAX_FETCH_SECONDS} s`);
  if (exceeded === 'output')
    throw new InputError(`the list of its refs or files is over the limit of ${mebibytes(MAX_LISTING_BYTES)}`);
  if (exceeded) throw new InputError(`it is over the limit of ${mebibytes(MAX_DOWNLOAD_BYTES)}`);
  if (status !== 0) throw gitFailure(stderr);
  return stdout.toString();
}
