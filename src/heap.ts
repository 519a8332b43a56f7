// Tells V8 when to save memory and when to save time. The flags are set here because NODE_OPTIONS accepts none of them.
import { setFlagsFromString } from 'node:v8';

export function keepYoungGenerationSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
}

/** Without these flags, V8 keeps some 100 MiB of empty heap for good after one burst of work. */
export function keepHeapSmall(): void {
  keepYoungGenerationSmall();
  setFlagsFromString('--optimize-for-size');
}

let urgentTasks = 0;

/**
 * Runs work that someone waits for, in a process that has called `keepHeapSmall`. A small heap makes parsing a third
 * slower, so the heap may grow as long as this is the only such work. Several charts at once need the memory more.
 */
export async function withLargerHeap<T>(work: () => Promise<T>): Promise<T> {
  setFlagsFromString(++urgentTasks === 1 ? '--no-optimize-for-size' : '--optimize-for-size');
  try {
    return await work();
  } finally {
    urgentTasks--;
    keepHeapSmall();
  }
}
