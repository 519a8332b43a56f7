// Starts every child process of flux-crds, without a shell and within the caller's limits.
import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { addAbortListener, once } from 'node:events';

const WATCHDOG_INTERVAL_MS = 20;
const MAX_STDERR_LENGTH = 1_000_000;

/** A `detached` process gets a session of its own, and is killed together with all that it has started. */
export interface ProcessOptions extends Pick<SpawnOptions, 'env' | 'cwd' | 'detached'> {
  readonly stdin?: string;
  /** An open file that takes the output, which is then not returned. */
  readonly outputFile?: number;
  readonly maxOutputBytes?: number;
  /** Kills the process once its time is up. */
  readonly signal?: AbortSignal;
  /** Is asked many times a second, and kills the process by answering true. */
  readonly watchdog?: (pid: number) => Promise<boolean>;
}

export interface Exit {
  /** The exit code, or the signal that has ended the process. */
  readonly status: number | NodeJS.Signals;
  /** The limit for which the process was killed. */
  readonly exceeded?: 'time' | 'output' | 'watchdog';
  readonly stdout: Buffer;
  readonly stderr: string;
}

function kill(child: ChildProcess, withSession = false): void {
  try {
    if (withSession && child.pid) process.kill(-child.pid, 'SIGKILL');
    else child.kill('SIGKILL');
  } catch {
    // All processes of the session have ended already.
  }
  // A program that the child has started may live on, and hold the pipes open.
  child.stdout?.destroy();
  child.stderr?.destroy();
}

/** Throws only if the program cannot be started. */
export async function runProcess(binary: string, args: readonly string[], options: ProcessOptions): Promise<Exit> {
  const { stdin = '', outputFile, maxOutputBytes = Infinity, signal, watchdog, ...spawnOptions } = options;
  const child = spawn(binary, args, { ...spawnOptions, stdio: ['pipe', outputFile ?? 'pipe', 'pipe'] });
  let exceeded: Exit['exceeded'];
  const stop = (limit: Exit['exceeded']): void => {
    exceeded ??= limit;
    kill(child, options.detached);
  };
  const deadline = signal && addAbortListener(signal, () => stop('time'));
  const askWatchdog = async (): Promise<void> => {
    if (await watchdog?.(child.pid ?? 0)) stop('watchdog');
  };
  const timer = setInterval(() => void askWatchdog(), WATCHDOG_INTERVAL_MS);

  const chunks: Buffer[] = [];
  let outputBytes = 0;
  let stderr = '';
  child.stdout?.on('data', (chunk: Buffer) => {
    outputBytes += chunk.length;
    if (outputBytes > maxOutputBytes) stop('output');
    else chunks.push(chunk);
  });
  child.stderr?.on('data', (chunk: Buffer) => {
    if (stderr.length < MAX_STDERR_LENGTH) stderr += chunk.toString();
  });
  // If the program exits before it has read its input, its exit code says why.
  child.stdin?.on('error', () => undefined).end(stdin);
  try {
    const [code, endedBy] = (await once(child, 'close')) as [number | null, NodeJS.Signals];
    return { status: code ?? endedBy, exceeded, stdout: Buffer.concat(exceeded ? [] : chunks), stderr };
  } finally {
    clearInterval(timer);
    deadline?.[Symbol.dispose]();
  }
}
