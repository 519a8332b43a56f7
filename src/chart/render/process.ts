import { spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { InputError } from '../../errors.ts';
import { mebibytes } from '../limits.ts';

export interface Call {
  readonly program: 'helm' | 'kustomize';
  readonly binary: string;
  readonly args: readonly string[];
  readonly stdin: string;
  /** An empty folder that stands in for its home, so that no plugin, repository or kubeconfig is found. */
  readonly home: string;
  /** For work other than rendering a chart. */
  readonly task?: Task;
}

export interface Task {
  /** As in `rendering templates`. */
  readonly name: string;
  readonly seconds: number;
  readonly outputBytes: number;
  readonly memoryBytes: number;
  /** The error for a program that has refused its input. */
  readonly refusal: (stderr: string) => Error;
}

/** Helm refuses the chart as we render it. It may well take it with access to the cluster. */
export class TemplateError extends InputError {
  /** The fault is in the chart, and not perhaps in the machine. */
  readonly lasting: boolean;

  constructor(cause: string) {
    super(
      `helm template failed${cause}. Its message can quote values, so it is not repeated: run helm template to read it`,
    );
    this.lasting = cause !== '';
  }
}

/** Helm's errors can quote values, also encoded ones, so only the place and the kind of the failure are passed on. */
function placeOfFailure(stderr: string): string {
  const error = /^Error: .*/m.exec(stderr)?.[0] ?? '';
  const place = /^Error: (?:[A-Za-z ]+ (?:at|in|on) \(?|template: )?([\w./-]+\/templates\/[\w./-]+(?::\d+)*)/.exec(
    error,
  )?.[1];
  return error.startsWith('Error: chart requires kubeVersion')
    ? ' on the kubeVersion in Chart.yaml'
    : place
      ? ` in ${place}`
      : '';
}

const RENDERING: Task = {
  name: 'rendering templates',
  seconds: 30,
  outputBytes: 32 * 1024 * 1024,
  memoryBytes: 256 * 1024 * 1024,
  refusal: (stderr) => new TemplateError(placeOfFailure(stderr)),
};

/** Zero where there is no /proc, or the process has ended. */
async function heapBytes(pid: number | undefined): Promise<number> {
  const status = await readFile(`/proc/${pid ?? 0}/status`, 'utf8').catch(() => '');
  return Number(/^RssAnon:\s*(\d+)/m.exec(status)?.[1] ?? 0) * 1024;
}

/** Runs Helm or kustomize without a shell, within bounds of time, output and memory, and returns what it printed. */
export function runConfined({ program, binary, args, stdin, home, task = RENDERING }: Call): Promise<Buffer> {
  const command = `${program} ${args[0] ?? ''}`;
  return new Promise((resolve, reject) => {
    const env = {
      PATH: process.env.PATH,
      HOME: home,
      KUBECONFIG: '/dev/null',
      GOMEMLIMIT: String(task.memoryBytes / 2),
    };
    const child = spawn(binary, args, { env });
    const stop = (cause: string): void => {
      child.kill('SIGKILL');
      // Not an InputError: on a machine that is less busy, the same input may keep within the limits.
      reject(new Error(`${command} ${cause}`));
    };
    const deadline = setTimeout(() => stop(`took longer than ${task.seconds} s`), task.seconds * 1000);
    // Helm shares the container's memory limit, and reaching that would kill the sidecar too.
    const watchdog = setInterval(() => {
      void heapBytes(child.pid).then((bytes) => {
        if (bytes > task.memoryBytes) stop(`used more than ${mebibytes(task.memoryBytes)} of memory`);
      });
    }, 20);

    const chunks: Buffer[] = [];
    let size = 0;
    let stderr = '';
    child.stdout.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > task.outputBytes) stop(`printed more than ${mebibytes(task.outputBytes)}`);
      else chunks.push(chunk);
    });
    child.stderr.on('data', (chunk: Buffer) => {
      if (stderr.length < 1_000_000) stderr += chunk.toString();
    });
    child.stdin.on('error', () => undefined).end(stdin); // If Helm exits before reading, its exit code says why.
    child.on('error', (error) => {
      reject(
        new Error(
          `${task.name} needs the ${program} program, and ${binary} cannot be run (${error.message}). Install it, or name it with --${program}-binary`,
        ),
      );
    });
    child.on('close', (code, signal) => {
      clearTimeout(deadline);
      clearInterval(watchdog);
      if (code === 0) resolve(Buffer.concat(chunks));
      else reject(signal ? new Error(`${command} was ended by ${signal}`) : task.refusal(stderr));
    });
  });
}
