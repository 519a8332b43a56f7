import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';

// Shares the one thread and the heap between charts, so that a huge chart holds up neither probes nor other releases.

/** Once a chart has worked for this long, its further steps wait in the queue. */
const QUEUE_AFTER_MS = 100;
/** The queue pauses after one step, or a chart's work in all, has taken longer than any real chart needs. */
const LONG_STEP_MS = 400;
const LONG_WORK_MS = 2000;

const queue = new PQueue({ concurrency: 1 });
let pauseUntil = 0;

/** Runs the steps of one chart, which block the thread, so that probes and smaller charts get through between them. */
export class Turns {
  #spentMs = 0;

  /** `expectedMs` lets a step that is known to be long wait in the queue from the start. */
  take<T>(step: () => T, expectedMs = 0): Promise<T> {
    const weight = this.#spentMs + expectedMs;
    if (weight < QUEUE_AFTER_MS) return this.#run(step);
    const afterPause = async (): Promise<T> => {
      // Another release needs many passes of the event loop. Without a pause it would get only one for each step here.
      const pauseMs = pauseUntil - performance.now();
      if (pauseMs > 2) await sleep(pauseMs);
      return this.#run(step);
    };
    return queue.add(afterPause, { priority: -weight });
  }

  async #run<T>(step: () => T): Promise<T> {
    await setImmediate();
    const start = performance.now();
    try {
      return step();
    } finally {
      const took = performance.now() - start;
      this.#spentMs += took;
      if (took > LONG_STEP_MS || this.#spentMs > LONG_WORK_MS) pauseUntil = performance.now() + took / 4;
    }
  }
}

/** This is over three times the size of the CRDs of kube-prometheus-stack. */
const LARGE_BYTES = 8 * 1024 * 1024;

const largeWork = new PQueue({ concurrency: 1 });

/** Runs work that holds the specs of these manifests on the heap. Large sets go one at a time, and others at once. */
export function withRoomFor<T>(manifests: readonly { readonly bytes: number }[], work: () => Promise<T>): Promise<T> {
  return manifests.reduce((sum, { bytes }) => sum + bytes, 0) > LARGE_BYTES ? largeWork.add(work) : work();
}
