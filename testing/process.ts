import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

export const ROOT = join(import.meta.dirname, '..');
export const CLI = join(ROOT, 'dist', 'flux-crds.js');

export const scratch = () => mkdtempSync(join(tmpdir(), 'flux-crds-test-'));

// The tests of a file, and the programs that they start, share a cache that is not the developer's own.
const cacheHome = join(tmpdir(), `flux-crds-test-cache-${randomUUID()}`);
process.env.XDG_CACHE_HOME = cacheHome;
process.on('exit', () => rmSync(cacheHome, { recursive: true, force: true }));

/** No child may find the developer's own cluster. */
const baseEnv = () => ({ ...process.env, KUBECONFIG: '/dev/null', KUBERNETES_SERVICE_HOST: '', POD_NAME: '' });

/** With this environment a Go program collects garbage less often, and so trades memory for CPU time. */
export const RARE_GO_GC = { GOGC: '400' };

const running = new Set();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

export function start(command, args, { env = {}, input = '', ...options } = {}) {
  const child = spawn(command, args, { env: { ...baseEnv(), ...env }, ...options });
  const output = { stdout: '', stderr: '' };
  running.add(child);
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  child.stdin.on('error', () => {}).end(input);
  const exited = once(child, 'close').then(([code]) => {
    running.delete(child);
    return { code, ...output };
  });
  const stop = (signal = 'SIGKILL') => {
    child.kill(signal);
    return exited;
  };
  return { pid: child.pid, output, exited, stop, isRunning: () => running.has(child) && !child.killed };
}

export const run = (command, args, options?) => start(command, args, options).exited;

/**
 * Starts the built flux-crds. global-setup.ts puts settings for a quicker start into E2E_CLI_ENV. A caller that sets
 * NODE_OPTIONS wants to see the program as it runs in a pod, and gets none of them.
 */
export function startCli(args, { env = {}, ...options } = {}) {
  const quickStart = env.NODE_OPTIONS ? {} : JSON.parse(process.env.E2E_CLI_ENV ?? '{}');
  return start(process.execPath, [CLI, ...args], { ...options, env: { ...quickStart, ...env } });
}

export const cli = (args, options?) => startCli(args, options).exited;

/** Runs a command that must succeed, and returns what it printed. */
export async function must(command, args, options?) {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${command} ${args.join(' ').slice(0, 300)} exited with ${code}: ${stderr}`);
  return stdout;
}

export async function listen(server, host = '127.0.0.1', port = 0) {
  await once(server.listen(port, host), 'listening');
  return server.address().port;
}

/** How long `until` goes without a check although its watch shows no change. */
const UNCHANGED_MS = 1000;

/**
 * Waits until `check` returns something truthy without throwing. If the answer depends only on objects that a `watch` of
 * watch.ts follows, the check is repeated when they change, which spares the API server most of the polls.
 */
export async function until(what, check, { timeoutMs = 60_000, intervalMs = 100, watch = undefined } = {}) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const changes = watch?.changes;
    let cause;
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${what}`, { cause });
    const checkedAt = Date.now();
    do await sleep(intervalMs);
    while (watch && watch.changes === changes && Date.now() - checkedAt < UNCHANGED_MS);
  }
}
