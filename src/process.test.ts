import { expect, test } from 'vitest';
import { runProcess } from './process.ts';

const shell = (script, options = {}) => runProcess('sh', ['-c', script], options);

test('a process gets its input, and gives its output, errors and exit code', async () => {
  const { stdout, ...rest } = await shell('cat; echo no >&2; exit 3', { stdin: 'yes' });
  expect([String(stdout), rest]).toEqual(['yes', { status: 3, stderr: 'no\n', exceeded: undefined }]);
});

test.for([
  ['time', 'sleep 60; true', { signal: AbortSignal.abort(), detached: true }],
  ['output', 'exec yes', { maxOutputBytes: 10 }],
  ['watchdog', 'exec sleep 60', { watchdog: async (pid) => pid > 0 }],
])('a process is killed for its %s', async ([exceeded, script, options]) => {
  expect(await shell(script, options)).toMatchObject({ exceeded, status: 'SIGKILL' });
});

test('a program that cannot be started is an error', async () => {
  await expect(runProcess('/absent', [], {})).rejects.toThrow('ENOENT');
});
