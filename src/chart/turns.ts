import { setImmediate as breathe, setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';

/** A chart waits its turn once it has worked for this long, and also rests once it has worked for longer than a real one. */
const QUEUE_AFTER_MS = 100;
const REST_AFTER_MS = 1000;

const queue = new PQueue({ concurrency: 1 });

/** Runs the steps of one chart, which block the thread, so that probes and smaller charts get through between them. */
export class Turns {
  #spentMs: number;

  /** `expectedMs` lets work that is known to be long wait its turn from the start. */
  constructor(expectedMs = 0) {
    this.#spentMs = expectedMs;
  }

  take<T>(step: () => T): Promise<T> {
    if (this.#spentMs < QUEUE_AFTER_MS) return this.#run(step);
    return queue.add(() => this.#run(step), { priority: -this.#spentMs });
  }

  async #run<T>(step: () => T): Promise<T> {
    await breathe();
    const start = performance.now();
    const result = step();
    const took = performance.now() - start;
    this.#spentMs += took;
    // Another release needs many passes of the event loop, and without a rest it would get one for each step.
    if (this.#spentMs > REST_AFTER_MS && took > 10) await sleep(took / 4);
    return result;
  }
}
