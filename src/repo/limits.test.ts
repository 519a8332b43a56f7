import { expect, test } from 'vitest';
import { run } from '../../testing/process.ts';

test('a process that is stuck is ended, and one that is done does not wait', async () => {
  const script = (seconds, work) =>
    `(await import('${import.meta.dirname}/limits.ts')).endProcessAfter(${seconds}); ${work}`;
  const node = (...args) => run(process.execPath, ['-e', script(...args)]);
  expect(await node(0.1, 'for (;;);')).toMatchObject({ code: null, stderr: 'flux-crds: gave up after 0.1 s\n' });
  expect(await node(1000, '')).toMatchObject({ code: 0, stderr: '' });
});
