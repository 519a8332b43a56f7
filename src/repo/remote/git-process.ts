// Runs git against a server that a stranger may have chosen. The user's logins and configuration apply, except where
// they would allow another protocol, run a hook or ask a question.
import { spawn } from 'node:child_process';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { mebibytes } from '../../chart/limits.ts';
import { withoutCredentials } from '../../chart/pull.ts';
import { InputError } from '../../errors.ts';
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
];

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

function killGroup(leader: number | undefined): void {
  try {
    if (leader) process.kill(-leader, 'SIGKILL');
  } catch {
    // All processes of the group have ended already.
  }
}

export interface GitCall {
  /** A bare repository of our own, so that git reads no configuration from the checkout. */
  readonly gitDir: string;
  readonly args: readonly string[];
  /** Ends git once the fetch has had its time. */
  readonly signal: AbortSignal;
  readonly stdin?: string;
  /** An open file that takes git's output, which is then not returned. */
  readonly outputFile?: number;
}

export function runGit({ gitDir, args, signal, stdin = '', outputFile }: GitCall): Promise<string> {
  return new Promise((resolve, reject) => {
    // Ctrl-C does not reach another session, and git must not go on downloading with nobody to watch its size. The
    // listeners come before the spawn, since a signal in between would end this process alone.
    const onInterrupt = (name: NodeJS.Signals): void => {
      killGroup(child.pid);
      process.kill(process.pid, name);
    };
    for (const name of INTERRUPTS) process.once(name, onInterrupt);
    // In a session of its own, neither git nor ssh has a terminal to ask on, and both can be ended together.
    const child = spawn('git', [...SETTINGS.flatMap((setting) => ['-c', setting]), ...args], {
      cwd: gitDir,
      env: { ...process.env, ...ENVIRONMENT, GIT_DIR: gitDir },
      stdio: ['pipe', outputFile ?? 'pipe', 'pipe'],
      detached: true,
    });
    let failure: Error | undefined;
    const stop = (cause: Error): void => {
      failure ??= cause;
      killGroup(child.pid);
      // A program that git has started may have left the session, and hold the pipes open.
      child.stdout?.destroy();
      child.stderr?.destroy();
    };
    const onTimeout = (): void => stop(new UnknowableError(`it took longer than ${MAX_FETCH_SECONDS} s`));
    signal.addEventListener('abort', onTimeout);
    if (signal.aborted) onTimeout();
    const watchdog = setInterval(() => {
      void bytesIn(join(gitDir, 'objects/pack')).then((bytes) => {
        if (bytes > MAX_DOWNLOAD_BYTES)
          stop(new InputError(`it is over the limit of ${mebibytes(MAX_DOWNLOAD_BYTES)}`));
      });
    }, 100);

    const chunks: Buffer[] = [];
    let size = 0;
    let stderr = '';
    child.stdout?.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_LISTING_BYTES) chunks.push(chunk);
      else stop(new InputError(`the list of its refs or files is over the limit of ${mebibytes(MAX_LISTING_BYTES)}`));
    });
    child.stderr?.on('data', (chunk: Buffer) => (stderr = (stderr + chunk.toString()).slice(-20_000)));
    child.stdin?.on('error', () => undefined).end(stdin); // If git exits before reading, its exit code says why.
    child.on('error', (error) => (failure ??= new Error(`that needs the git program (${error.message})`)));
    child.on('close', (code) => {
      clearInterval(watchdog);
      for (const name of INTERRUPTS) process.off(name, onInterrupt);
      signal.removeEventListener('abort', onTimeout);
      if (code === 0 && !failure) resolve(Buffer.concat(chunks).toString());
      else reject(failure ?? gitFailure(stderr));
    });
  });
}
