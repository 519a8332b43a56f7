import { setImmediate as breathe, setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';

/** A chart waits its turn once it has worked for this long. */
const QUEUE_AFTER_MS = 100;
/** The queue rests after a step, or a chart's work in all, that is longer than a real chart's. */
const LONG_STEP_MS = 400;
const LONG_WORK_MS = 2000;

const queue = new PQueue({ concurrency: 1 });
let restUntil = 0;

/** Runs the steps of one chart, which block the thread, so that probes and smaller charts get through between them. */
export class Turns {
  #spentMs = 0;

  /** With `expectedMs`, a step that is known to be long waits its turn from the start. */
  take<T>(step: () => T, expectedMs = 0): Promise<T> {
    const weight = this.#spentMs + expectedMs;
    if (weight < QUEUE_AFTER_MS) return this.#run(step);
    const afterRest = async (): Promise<T> => {
      // Another release needs many passes of the event loop, and without a rest it would get one for each step.
      const rest = restUntil - performance.now();
      if (rest > 2) await sleep(rest);
      return this.#run(step);
    };
    return queue.add(afterRest, { priority: -weight });
  }

  async #run<T>(step: () => T): Promise<T> {
    await breathe();
    const start = performance.now();
    try {
      return step();
    } finally {
      const took = performance.now() - start;
      this.#spentMs += took;
      if (took > LONG_STEP_MS || this.#spentMs > LONG_WORK_MS) restUntil = performance.now() + took / 4;
    }
  }
}

/** Over three times the CRDs of kube-prometheus-stack. */
const LARGE_BYTES = 8 * 1024 * 1024;

const large = new PQueue({ concurrency: 1 });

/** Runs work that holds the specs of these manifests on the heap. Large sets go one at a time, and others at once. */
export function withRoomFor<T>(manifests: readonly { readonly bytes: number }[], work: () => Promise<T>): Promise<T> {
  return manifests.reduce((sum, { bytes }) => sum + bytes, 0) > LARGE_BYTES ? large.add(work) : work();
}
