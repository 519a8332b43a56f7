import { join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../../testing/process.ts';

const importOf = (file) => `await import(${JSON.stringify(join(import.meta.dirname, file))})`;

/** Runs a script that ends as `audit` does. A process that hangs is killed, and has no exit code. */
function endAfter(work) {
  const script = `
    const { keepHeapSmall } = ${importOf('../heap.ts')};
    const { exitOncePrinted } = ${importOf('exit.ts')};
    keepHeapSmall();
    ${work};
    exitOncePrinted(3);`;
  return run(process.execPath, ['--input-type=module', '--eval', script], { timeout: 60_000, killSignal: 'SIGKILL' });
}

test('a process ends although work is left, and not before its output is written', async () => {
  const { code, stdout } = await endAfter(`setInterval(() => {}, 1000); process.stdout.write('x'.repeat(1_000_000))`);
  expect([code, stdout.length]).toEqual([3, 1_000_000]);
});

test.for([15, 20, 25, 30, 35, 40, 45, 50])('a process ends while V8 compiles %i large functions', async (count) => {
  const { code } = await endAfter(`
    const body = 'a = a * b + 1 | 0;'.repeat(3000);
    const functions = Array.from({ length: ${count} }, (_, i) => new Function('a', 'b', body + 'return a + ' + i));
    for (let call = 0; call < 11; call++) for (const each of functions) each(1, 3)`);
  expect(code).toBe(3);
});
