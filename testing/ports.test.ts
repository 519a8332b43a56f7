import { join } from 'node:path';
import { expect, test } from 'vitest';
import { freePort } from './ports.ts';
import { must } from './process.ts';

const COUNT = 500;

// If `freePort` only picked at random, the two processes would share about a dozen of their ports.
test('no port is given out twice, in this process or in another', async () => {
  const ours = await Promise.all(Array.from({ length: COUNT }, freePort));
  const script = `
    const { freePort } = await import(process.argv[1]);
    console.log(JSON.stringify(await Promise.all(Array.from({ length: ${COUNT} }, freePort))));`;
  const args = ['--input-type=module', '--eval', script, join(import.meta.dirname, 'ports.ts')];
  const theirs = JSON.parse(await must(process.execPath, args));
  expect(new Set([...ours, ...theirs]).size).toBe(2 * COUNT);
});
