import { setFlagsFromString } from 'node:v8';

/**
 * Without these flags, V8 keeps some 100 MiB of empty heap for good after one burst of work. They are set here because
 * NODE_OPTIONS accepts neither.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
}
