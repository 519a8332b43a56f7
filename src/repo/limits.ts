import { createContext, Script } from 'node:vm';
import { Worker } from 'node:worker_threads';
import { InputError } from '../errors.ts';

// A checkout may be a stranger's pull request. These limits bound the memory and the time that reading it can take.

const MiB = 1024 * 1024;

export const MAX_CHECKOUT_FILES = 500_000;
export const MAX_MANIFEST_BYTES = 32 * MiB;
/** The most that one Kustomization may read. A folder counts again each time that it is named. */
export const MAX_BUILD_BYTES = 128 * MiB;
export const MAX_CHECKOUT_BYTES = 256 * MiB;
export const MAX_KUSTOMIZATIONS = 5000;
export const MAX_NESTING = 50;
export const MAX_READING_SECONDS = 600;
export const MAX_DIFF_SECONDS = 1200;
const MAX_MATCHING_SECONDS = 5;

// These limits hold for one remote source or remote base. The time is the default of a source's `spec.timeout`.
export const MAX_FETCH_SECONDS = 60;
export const MAX_DOWNLOAD_BYTES = 256 * MiB;
export const MAX_SOURCE_BYTES = 512 * MiB;
export const MAX_LISTING_BYTES = 64 * MiB;

// No fetch starts once a run has reached one of these limits.
export const MAX_FETCHES = 200;
export const MAX_FETCHED_BYTES = 2048 * MiB;
export const MAX_FETCHING_SECONDS = 300;

// Only a script in a VM context can be interrupted in the middle of a regular expression.
const context = createContext();
const callWork = new Script('work()');

/** Puts a time limit on work that matches the checkout's globs, because a crafted glob can backtrack for hours. */
export function withGlobTimeout<T>(file: string, work: () => T): T {
  try {
    return callWork.runInContext(Object.assign(context, { work }), { timeout: MAX_MATCHING_SECONDS * 1000 }) as T;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    throw new InputError(`${file}: its patterns take longer than ${MAX_MATCHING_SECONDS} s to match`);
  }
}

/** Ends work that no other limit has stopped. The timer has its own thread, because the main one may be stuck. */
export function endProcessAfter(seconds: number): void {
  const message = JSON.stringify(`flux-crds: gave up after ${seconds} s\n`);
  const end = `process.getBuiltinModule('fs').writeSync(2, ${message}); process.kill(process.pid, 'SIGKILL')`;
  new Worker(`setTimeout(() => { ${end} }, ${seconds * 1000})`, { eval: true }).unref();
}
