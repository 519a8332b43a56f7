// Replays random refactorings of a repo against the real kustomize-controller and helm-controller, with no sidecar and
// so no guard. `diff` must name each object that they delete. SEED and REFACTORINGS choose other and more refactorings.
// @module-tag full
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { setUp } from '../../testing/fixture.ts';
import { startGitServer } from '../../testing/git-server.ts';
import { pathOf } from '../../testing/kube.ts';
import { startKustomizeController } from '../../testing/kustomizations.ts';
import { cli, until } from '../../testing/process.ts';
import { FLUX_BIN_DIR } from '../../testing/real-flux.ts';
import * as refactorings from '../../testing/refactorings.ts';
import { flux, writeRepo } from '../../testing/repos.ts';
import { NO_REAL_FLUX } from '../../testing/skips.ts';

const SEED = Number(process.env.SEED ?? 20_270_102);
const COUNT = Number(process.env.REFACTORINGS ?? 12);
const AT_ONCE = 4;

/** Tells whether a Kustomization or a HelmRelease has done all that it will do with this commit. A failure counts. */
function hasSettled({ kind, metadata, status }, commit) {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  if (metadata.deletionTimestamp || ready?.observedGeneration !== metadata.generation) return false;
  const hasTriedCommit = status.lastAttemptedRevision?.includes(commit.slice(0, 12));
  if (ready.reason === 'DependencyNotReady') return !/up to date/.test(ready.message);
  if (kind === 'Kustomization' && ready.reason === 'ArtifactFailed') return /path not found/.test(ready.message);
  return hasTriedCommit && ready.status !== 'Unknown';
}

/** Pushes a commit, and waits until the repo's Flux objects have been at rest for several looks in a row. */
async function deploy({ kube, namespace }, git, id, files, isDone = () => true) {
  const commit = git.commit(id, ['refs/heads/main'], files);
  const source = flux(
    'GitRepository',
    id,
    { url: `${git.url}/${id}`, interval: '1h', ref: { branch: 'main' } },
    namespace,
  );
  await kube.apply({
    ...source,
    metadata: { ...source.metadata, annotations: { 'reconcile.fluxcd.io/requestedAt': commit } },
  });
  const listOf = (kind) => kube.list(pathOf(flux(kind, '', {}, namespace)));
  let quietLooks = 0;
  const check = async () => {
    const all = [...(await listOf('Kustomization')), ...(await listOf('HelmRelease'))];
    const own = all.filter(({ metadata }) => metadata.name.startsWith(`${id}-`));
    const busy = own.filter((object) => !hasSettled(object, commit));
    quietLooks = busy.length === 0 && isDone(own) ? quietLooks + 1 : 0;
    if (quietLooks >= 6) return true;
    throw new Error(JSON.stringify(busy.map(({ metadata, status }) => [metadata.name, status?.conditions])));
  };
  await until(`${id} to settle`, check, { intervalMs: 300 });
}

/** Returns the uid of each Widget and claim that is alive. No controller empties a Namespace here, so this does as if. */
async function uidsOf(world, id, { objects }) {
  const isAlive = (object) => object && !object.metadata.deletionTimestamp;
  const uids = new Map();
  for (const item of objects.filter(({ kind }) => kind !== 'Namespace')) {
    const manifest = refactorings.manifestOf(item, id, world);
    const { namespace, name } = manifest.metadata;
    const live = await world.kube.get(pathOf(manifest));
    if (isAlive(live) && isAlive(await world.kube.get(`/api/v1/namespaces/${namespace}`)))
      uids.set(`${namespace}/${name}`, live.metadata.uid);
  }
  return uids;
}

async function replay(world, git, id, { edits, first, before, after }) {
  const filesOf = (layout) => refactorings.filesOf(layout, id, world);
  const areAllReady = (own) =>
    own.length === 5 &&
    own.every(({ status }) => status.conditions.some((c) => c.type === 'Ready' && c.status === 'True'));
  await world.kube.apply(refactorings.kustomizationOf(refactorings.ROOT, id, world), 'kustomize-controller');
  await deploy(world, git, id, filesOf(first), areAllReady);
  if (!isDeepStrictEqual(first, before)) await deploy(world, git, id, filesOf(before), areAllReady);
  const oldUids = await uidsOf(world, id, before);
  expect(oldUids.size).toBe(before.objects.length - 1);
  await deploy(world, git, id, filesOf(after));
  const newUids = await uidsOf(world, id, before);

  const checkouts = Object.entries({ before, after }).map(([name, layout]) =>
    writeRepo(join(world.folder, id, name), filesOf(layout)),
  );
  const { code, stdout, stderr } = await cli(['diff', ...checkouts, `--path=${refactorings.ROOT_FOLDER}`, '-ojson']);
  expect(stderr).toBe('');
  const { releases, kustomizations } = JSON.parse(stdout);
  const views = [...releases, ...kustomizations].flatMap(({ objects }) => objects).filter(({ deleted }) => deleted);
  const deleted = [...oldUids.keys()].filter((key) => newUids.get(key) !== oldUids.get(key));
  const recreated = deleted.filter((key) => newUids.has(key));
  return { id, edits, code, deleted, recreated, named: views.map(({ object }) => object), before, after };
}

test('diff names each object that Flux deletes in a refactoring', { timeout: COUNT * 30_000 }, async ({ skip }) => {
  skip(!FLUX_BIN_DIR, NO_REAL_FLUX);
  const world = await setUp({ flux: true, sidecar: false, gate: false, tapped: false });
  const git = world.own(await startGitServer());
  await world.kube.apply(world.crd('Widget'));
  await world.kube.established(world.crdName('Widget'));
  await startKustomizeController(world);

  const queue = (await refactorings.randomRefactorings(SEED, COUNT)).entries();
  const outcomes = [];
  const work = async () => {
    for (const [number, refactoring] of queue) outcomes.push(await replay(world, git, `r${number}`, refactoring));
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));

  const isMissed = ({ code, deleted, recreated, named }) =>
    deleted.some((key) => !named.includes(key)) || (recreated.length > 0 && code !== 3);
  expect(outcomes.filter(isMissed), `SEED=${SEED}`).toEqual([]);
  // Flux may win a race that `diff` warns of, but a `diff` that names everything must fail here.
  const countOf = (field) => outcomes.flatMap((outcome) => outcome[field]).length;
  expect(countOf('deleted')).toBeGreaterThan(countOf('named') / 2);
});
