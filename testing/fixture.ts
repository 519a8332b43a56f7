import { inject, onTestFinished } from 'vitest';
import { kubeClient } from './kube.ts';
import { createWorld } from './world.ts';

export const sharedKube = () => kubeClient(inject('cluster').kubeconfig);

/** A world that ends with the test. A test that fails prints the logs. */
export async function setUp(options = {}, kube = sharedKube()) {
  const world = await createWorld(kube, options);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail')
      console.error(world.sidecar?.output.stdout.slice(-8000), world.sidecar?.output.stderr, world.flux?.logs());
    await world.stop();
  });
  return world;
}
