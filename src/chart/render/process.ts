import { spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { InputError } from '../../errors.ts';
import { mebibytes } from '../limits.ts';

// Runs Helm and kustomize as child processes, cut off from the user's settings and within limits.

export interface ProgramCall {
  readonly program: 'helm' | 'kustomize';
  readonly binary: string;
  readonly args: readonly string[];
  readonly stdin: string;
  /** An empty folder that stands in for the program's home, so that no plugin, repository or kubeconfig is found. */
  readonly home: string;
  /** The default is to render a chart. */
  readonly task?: Task;
}

/** One kind of work for a program, with its limits. */
export interface Task {
  /** Names the work in a message, as in `rendering templates`. */
  readonly name: string;
  readonly seconds: number;
  readonly outputBytes: number;
  readonly memoryBytes: number;
  /** Builds the error for a program that has refused its input. */
  readonly refusal: (stderr: string) => Error;
}

/** Helm refuses the chart as we render it. With access to the cluster, Helm may well accept the same chart. */
export class TemplateError extends InputError {
  /** The fault is known to be in the chart. Otherwise it may be the machine's, and pass. */
  readonly lasting: boolean;

  /** Where Helm failed, as in ` in app/templates/crd.yaml:3`. Empty if that is not known. */
  readonly place: string;

  constructor(place: string, helmVersion?: string) {
    // Flux embeds its own Helm, which may be newer than ours and have further template functions.
    const version = helmVersion === undefined ? '' : `, with Helm ${helmVersion}`;
    super(
      `helm template failed${place}${version}. Its message can quote values, so it is not repeated: run helm template to read it`,
    );
    this.place = place;
    this.lasting = place !== '';
  }
}

/** A program was ended before it had an answer. On a machine that is less busy, the same input may well succeed. */
export class CutShortError extends Error {}

/** Helm's errors can quote values, also encoded ones, so only the place and the kind of the failure are passed on. */
function placeOfFailure(stderr: string): string {
  const error = /^Error: .*/m.exec(stderr)?.[0] ?? '';
  if (error.startsWith('Error: chart requires kubeVersion')) return ' on the kubeVersion in Chart.yaml';
  const [, place] =
    /^Error: (?:[A-Za-z ]+ (?:at|in|on) \(?|template: )?([\w./-]+\/templates\/[\w./-]+(?::\d+)*)/.exec(error) ?? [];
  return place ? ` in ${place}` : '';
}

const RENDERING: Task = {
  name: 'rendering templates',
  seconds: 30,
  outputBytes: 32 * 1024 * 1024,
  memoryBytes: 256 * 1024 * 1024,
  refusal: (stderr) => new TemplateError(placeOfFailure(stderr)),
};

/** Returns zero where there is no /proc, or if the process has ended. */
async function heapBytes(pid: number | undefined): Promise<number> {
  const status = await readFile(`/proc/${pid ?? 0}/status`, 'utf8').catch(() => '');
  return Number(/^RssAnon:\s*(\d+)/m.exec(status)?.[1] ?? 0) * 1024;
}

/** Runs Helm or kustomize without a shell, within bounds of time, output and memory, and returns what it printed. */
export function runConfined({ program, binary, args, stdin, home, task = RENDERING }: ProgramCall): Promise<Buffer> {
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
      reject(new CutShortError(`${command} ${cause}`));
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
      else reject(signal ? new CutShortError(`${command} was ended by ${signal}`) : task.refusal(stderr));
    });
  });
}
