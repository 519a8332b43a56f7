// Worlds for vitest. Starting a sidecar costs more than most tests do, so the tests of a file hand one on.
import { expect, inject, onTestFinished } from 'vitest';
import { etcdDelete, etcdDeletePrefix, etcdKeys } from './etcd.ts';
import { removeWebhook } from './guard.ts';
import { kubeClient } from './kube.ts';
import { until } from './process.ts';
import { isIdle, watchedVersion } from './settle.ts';
import { createWorld } from './world.ts';

/** A sidecar that is still busy this long after its releases have gone is stopped instead of being handed on. */
const IDLE_TIMEOUT_MS = 3000;

let shared;
/** The client of the cluster that all test files share. */
export const sharedKube = () => (shared ??= kubeClient(inject('cluster').kubeconfig));

/** On kind, and on a cluster of a test's own, nothing is erased or handed on. */
const canErase = (kube) => kube === sharedKube() && inject('cluster').etcdUrl !== undefined;

/** Sidecars whose tests have ended, each with its `gatePort` and the empty `namespace` that it watches. */
const spares = [];

async function stopSpare({ sidecar, namespace }) {
  await sidecar.stop();
  await removeWebhook({ kube: sharedKube(), namespace });
}

export const stopSpareSidecars = () => Promise.all(spares.splice(0).map(stopSpare));

/**
 * Removes a world's CRDs, and every object that is in its namespace or is named after it. Each CRD that stayed would make
 * discovery slower for all later tests. The objects are deleted in etcd, where no finalizer or webhook can keep them.
 */
async function erase({ namespace, group }, { except = undefined } = {}) {
  const isOurs = (key) =>
    key.startsWith('/registry/apiextensions.k8s.io/')
      ? key.endsWith(`.${group}`)
      : !key.startsWith('/registry/namespaces/') && new RegExp(`/${namespace}([/-]|$)`).test(key);
  const customResources = `/registry/${group}/`;
  const keys = (await etcdKeys('/registry/')).filter(
    (key) => isOurs(key) && !key.startsWith(customResources) && key !== except,
  );
  for (const key of keys) await etcdDelete(key);
  await etcdDeletePrefix(customResources);
  return keys;
}

/** Deletes the world's HelmReleases, and returns whether its sidecar has then come to rest. */
async function drain({ namespace, sidecar }) {
  let revision = 0;
  for (const key of await etcdKeys(`/registry/helm.toolkit.fluxcd.io/helmreleases/${namespace}/`))
    revision = await etcdDelete(key);
  const isDrained = async () => {
    const metrics = await sidecar.metrics();
    return watchedVersion(metrics, 'HelmRelease') >= revision && isIdle(metrics);
  };
  return until('the sidecar to rest', isDrained, { timeoutMs: IDLE_TIMEOUT_MS, intervalMs: 20 }).catch(() => false);
}

/** Stops a world, and removes what it has left on the shared cluster. */
export async function tearDown(world) {
  await world.stop();
  if (canErase(world.kube)) await removeWebhook(world);
  if (canErase(world.kube)) await erase(world);
}

/** Fails if a command has contradicted the gate of a tapped world. */
export const expectAgreement = ({ tap }) =>
  expect(tap?.contradictions ?? [], JSON.stringify(tap?.contradictions)).toEqual([]);

/** Like `tearDown`, but keeps the sidecar for the next test if nothing of this one can outlast it. */
async function handOn(world) {
  const { namespace, gatePort, sidecar } = world;
  await world.stop({ except: sidecar });
  const isAtRest = await drain(world);
  if (!isAtRest) await sidecar.stop();
  // The API server goes on enforcing an admission policy for a moment after its deletion.
  const erased = await erase(world, { except: `/registry/secrets/${namespace}/flux-crds` });
  const hadAdmission = erased.some((key) => /^\/registry\/(validating|mutating)/.test(key));
  if (!isAtRest || hadAdmission) return stopSpare(world);
  sidecar.output.stdout = '';
  spares.push({ namespace, gatePort, sidecar });
}

function takeSpare(gate) {
  const index = spares.findIndex(({ gatePort }) => Boolean(gatePort) === gate);
  return index < 0 ? undefined : spares.splice(index, 1)[0];
}

/**
 * A world that ends with the test. A test that fails prints the logs.
 *
 * With no options but `flux` and `gate`, the world may get the sidecar and the emptied namespace of an earlier test in
 * the file. Its API group and the sidecar's log are new. A test that reads a counter asks for `newSidecar`.
 */
export async function setUp(options = {}, kube = sharedKube()) {
  const { flux = false, gate = Boolean(flux), ...others } = options;
  const isOrdinary = canErase(kube) && typeof flux === 'boolean' && Object.keys(others).length === 0;
  const world = await createWorld(kube, { ...options, inherited: isOrdinary ? takeSpare(gate) : undefined });
  const { sidecar } = world;
  onTestFinished(async ({ task }) => {
    const hasFailed = task.result?.state === 'fail';
    if (hasFailed)
      console.error(world.sidecar?.output.stdout.slice(-8000), world.sidecar?.output.stderr, world.flux?.logs());
    const canHandOn = isOrdinary && !hasFailed && world.sidecar === sidecar && sidecar.isRunning();
    await (canHandOn ? handOn(world) : tearDown(world));
    expectAgreement(world);
  });
  return world;
}
