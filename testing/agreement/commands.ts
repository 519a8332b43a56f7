// Runs the commands whose answers the tap compares with the gate's. Each returns its JSON output.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { cli } from '../process.ts';
import { gitStateOf, writeCheckout } from './scene.ts';

/** The sidecar's flags that `plan` has too. */
const PLAN_FLAGS = /^--(default-service-account|no-cross-namespace-refs|feature-gates)/;

async function json(args) {
  const { stdout, stderr, code } = await cli([...args, '--output=json']);
  return stdout ? JSON.parse(stdout) : { code, stderr };
}

const clusterFlags = (world, { url }) => [
  `--kubeconfig=${world.kube.kubeconfig}`,
  `--source-addr=${new URL(url).host}`,
];

export const plan = (world, scene) =>
  json([
    'plan',
    `--release=${scene.key}`,
    ...clusterFlags(world, scene),
    ...world.sidecar.flags.filter((flag) => PLAN_FLAGS.test(flag)),
  ]);

/** Returns undefined if Git has not changed since `before`, or the release has a policy that `diff` does not model. */
export async function diff(world, before, scene) {
  const isModelled = scene.policy === 'CreateReplace' || scene.policy === undefined;
  if (!isModelled || (before && gitStateOf(before) === gitStateOf(scene))) return undefined;
  const folder = mkdtempSync(join(world.folder, 'checkouts-'));
  const [oldCheckout, newCheckout] = await Promise.all([
    writeCheckout(join(folder, 'old'), before, scene.objects),
    writeCheckout(join(folder, 'new'), scene, scene.objects),
  ]);
  return json(['diff', oldCheckout, newCheckout]);
}

/** Both commands cover the world's whole namespace. The scene only tells where the artifacts are served. */
export async function statusAndAudit(world, scene) {
  // Some tests make a download or a webhook hang.
  const flags = [`--namespace=${world.namespace}`, '--timeout=10', ...clusterFlags(world, scene)];
  const [status, audit] = await Promise.all([json(['status', ...flags]), json(['audit', ...flags])]);
  return { status, audit };
}
