import { setFlagsFromString } from 'node:v8';

/** After one burst of work V8 would keep some 100 MiB of empty heap for good. NODE_OPTIONS takes neither flag. */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
}
