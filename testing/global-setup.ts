import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startCluster } from './cluster.ts';
import { cli, must, scratch } from './process.ts';

/**
 * Halves the cost of starting flux-crds, which the tests do some hundred times. conda-forge builds Node without the
 * startup snapshot that the image's Node has, so this makes one. It also fills Node's compile cache for dist/.
 */
async function prepareQuickStart(folder) {
  const snapshot = join(folder, 'snapshot.blob');
  writeFileSync(join(folder, 'empty.cjs'), '');
  await must(process.execPath, [`--snapshot-blob=${snapshot}`, '--build-snapshot', 'empty.cjs'], { cwd: folder });
  process.env.E2E_CLI_ENV = JSON.stringify({
    NODE_OPTIONS: `--snapshot-blob=${JSON.stringify(snapshot)}`,
    NODE_COMPILE_CACHE: join(folder, 'compile-cache'),
  });
  // Node writes the cache when a process exits, and the tests kill most sidecars. This one exits over its bad flag.
  await cli(['run', '--gate-addr=none']);
}

/** One cluster for all test files. Each test has a namespace and an API group of its own. */
export default async function setup(project) {
  if (process.env.E2E_KIND_KUBECONFIG)
    return project.provide('cluster', { kubeconfig: process.env.E2E_KIND_KUBECONFIG });
  // Every temporary folder of the run goes into this one, so that none is left behind.
  const folder = scratch();
  process.env.TMPDIR = folder;
  const [{ kube, etcdUrl, stop }] = await Promise.all([startCluster(), prepareQuickStart(folder)]);
  project.provide('cluster', { kubeconfig: kube.kubeconfig, etcdUrl });
  return async () => {
    await stop();
    rmSync(folder, { recursive: true, force: true });
  };
}
