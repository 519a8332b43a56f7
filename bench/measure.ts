import { existsSync, readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { startCluster } from '../testing/cluster.ts';
import { ROOT } from '../testing/process.ts';
import { createWorld } from '../testing/world.ts';

export const ROUNDS = Number(process.env.ROUNDS ?? 7);

export const percentile = (numbers, share) =>
  numbers.toSorted((a, b) => a - b)[Math.min(Math.floor(numbers.length * share), numbers.length - 1)];
export const median = (numbers) => percentile(numbers, 0.5);

export async function milliseconds(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;

/** The resident memory of a process in MiB, now and at its highest. It needs Linux. */
export function memoryOf({ pid }) {
  const status = existsSync(`/proc/${pid}`) ? readFileSync(`/proc/${pid}/status`, 'utf8') : '';
  const [now, peak] = ['VmRSS', 'VmHWM'].map((key) =>
    Math.round(new RegExp(`${key}:\\s*(\\d+)`).exec(status)?.[1] / 1024),
  );
  return { now, peak };
}

/** Node's options as the shipped container has them. */
export const containerEnv = Object.fromEntries(
  load(readFileSync(`${ROOT}/config/sidecar/deployment.yaml`, 'utf8'))
    .spec.template.spec.initContainers[0].env.filter(({ value }) => value)
    .map(({ name, value }) => [name, value]),
);

export async function inWorld(options, work) {
  const cluster = await startCluster();
  const world = await createWorld(cluster.kube, { ...options, env: containerEnv });
  try {
    return await work(world);
  } finally {
    await world.stop();
    await cluster.stop();
  }
}

export function row(work, figure, target = '', met?) {
  const verdict = met === undefined ? '' : met ? 'met' : 'MISSED';
  console.log(`  ${work.padEnd(46)}${figure.padEnd(52)}${target.padEnd(18)}${verdict}`.trimEnd());
}

/** The sum of a metric's series. */
export async function metric(sidecar, pattern) {
  const lines = (await sidecar.metrics()).split('\n').filter((line) => !line.startsWith('#') && pattern.test(line));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export const crdWrites = (sidecar) => metric(sidecar, /^flux_crds_crd_writes_total/);
