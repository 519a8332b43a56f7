import { readFile } from 'node:fs/promises';
import { InputError, messageOf } from '../../errors.ts';
import { runProcess } from '../../process.ts';
import { mebibytes } from '../limits.ts';

// Runs Helm and kustomize as child processes, cut off from the user's settings and within limits.

export interface ProgramCall {
  readonly program: 'helm' | 'kustomize';
  readonly binary: string;
  readonly args: readonly string[];
  readonly stdin?: string;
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

const MAX_CAUSE_LENGTH = 300;

/** Helm refuses the chart as we render it. With access to the cluster, Helm may well accept the same chart. */
export class TemplateError extends InputError {
  /** The fault is known to be in the chart. Otherwise it may be the machine's, and pass. */
  readonly lasting: boolean;

  /** Helm's errors can quote values, so this field is private, and no log prints it with the error. */
  readonly #stderr: string;

  constructor(stderr: string, helmVersion?: string, mayQuoteValues = false) {
    const place = placeOfFailure(stderr);
    // Flux embeds its own Helm, which may be newer than ours and have further template functions.
    const version = helmVersion === undefined ? '' : `, with Helm ${helmVersion}`;
    super(
      mayQuoteValues
        ? `helm template failed${place}${version}: ${causeOfFailure(stderr)}`
        : `helm template failed${place}${version}. Its message can quote values, so it is not repeated: run helm template to read it`,
    );
    this.#stderr = stderr;
    this.lasting = place !== '';
  }

  /** Returns the same failure with Helm's version, and with Helm's own message if that may be shown. */
  reworded(helmVersion: string | undefined, mayQuoteValues?: boolean): TemplateError {
    return new TemplateError(this.#stderr, helmVersion, mayQuoteValues);
  }
}

/** A program was ended before it had an answer. On a machine that is less busy, the same input may well succeed. */
export class CutShortError extends Error {}

/** Returns Helm's error on one line. The cause is at its end, behind the chain of templates that led there. */
function causeOfFailure(stderr: string): string {
  const [error = stderr] = /(?<=^Error: )[^]*/m.exec(stderr) ?? [];
  const text = error
    .replace(/^execution error at \(.*?\): |Use --debug flag[^]*/g, '')
    .replace(/\s+/g, ' ')
    .trim();
  return text.length > MAX_CAUSE_LENGTH ? `...${text.slice(-MAX_CAUSE_LENGTH).toWellFormed()}` : text;
}

/** Says where Helm failed, as in ` in app/templates/crd.yaml:3`, without any value. Empty if that is not known. */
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
  refusal: (stderr) => new TemplateError(stderr),
};

/** Returns zero where there is no /proc, or if the process has ended. */
async function heapBytes(pid: number): Promise<number> {
  const status = await readFile(`/proc/${pid}/status`, 'utf8').catch(() => '');
  return Number(/^RssAnon:\s*(\d+)/m.exec(status)?.[1] ?? 0) * 1024;
}

/** Runs Helm or kustomize within the task's limits, and returns what it printed. */
export async function runConfined({
  program,
  binary,
  args,
  stdin,
  home,
  task = RENDERING,
}: ProgramCall): Promise<Buffer> {
  // By default, Go spends a quarter of a short run on collecting garbage.
  const collector = { GOGC: '400', GOMEMLIMIT: String(task.memoryBytes / 2) };
  const { status, exceeded, stdout, stderr } = await runProcess(binary, args, {
    env: { PATH: process.env.PATH, HOME: home, KUBECONFIG: '/dev/null', ...collector },
    stdin,
    signal: AbortSignal.timeout(task.seconds * 1000),
    maxOutputBytes: task.outputBytes,
    // Helm shares the container's memory limit, and reaching that would kill the sidecar too.
    watchdog: async (pid) => (await heapBytes(pid)) > task.memoryBytes,
  }).catch((error: unknown) => {
    throw new Error(
      `${task.name} needs the ${program} program, and ${binary} cannot be run (${messageOf(error)}). Install it, or name it with --${program}-binary`,
    );
  });
  const command = `${program} ${args[0] ?? ''}`;
  if (exceeded === 'time') throw new CutShortError(`${command} took longer than ${task.seconds} s`);
  if (exceeded === 'output') throw new CutShortError(`${command} printed more than ${mebibytes(task.outputBytes)}`);
  if (exceeded) throw new CutShortError(`${command} used more than ${mebibytes(task.memoryBytes)} of memory`);
  if (typeof status === 'string') throw new CutShortError(`${command} was ended by ${status}`);
  if (status !== 0) throw task.refusal(stderr);
  return stdout;
}
