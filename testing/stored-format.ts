// Rebuilds a cluster from a fixture of what a released build stored, so that today's build can take it over.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { etcdPut } from './etcd.ts';
import { pathOf } from './kube.ts';
import { ROOT } from './process.ts';
import { serve } from './servers.ts';

export const readFixture = (name) => load(readFileSync(join(ROOT, 'e2e', 'sidecar', name), 'utf8'));

/** Answers helm-controller as that build's gate did. `refusals` has a status and a phrase for each archive's name. */
function replayGate(world, refusals) {
  const charts = `/apis/source.toolkit.fluxcd.io/v1/namespaces/${world.namespace}/helmcharts`;
  const answer = async ({ url }, response) => {
    const refusal = refusals[url.split('/').at(-1)];
    if (refusal) return response.writeHead(...refusal).end();
    const { status } = await world.kube.get(`${charts}/${url.split('/')[3]}`);
    response.writeHead(307, { Location: status.artifact.url }).end();
  };
  return serve(answer, '127.0.0.1', world.gatePort);
}

/** Undoes what Helm has written to a CRD. No client can set a generation, so the spec is changed until it is reached. */
async function restoreCrd(kube, crd, { generation = 1, storedVersions } = {}) {
  const path = pathOf(crd);
  let live = await kube.patch(path, { spec: { versions: crd.spec.versions } });
  while (live.metadata.generation < generation) {
    await kube.patch(path, { spec: { names: { categories: ['restored'] } } });
    live = await kube.patch(path, { spec: { names: { categories: null } } });
  }
  if (storedVersions) await kube.patch(`${path}/status`, { status: { storedVersions } });
  await kube.patch(path, { metadata: { managedFields: crd.metadata.managedFields } });
}

/** A noted move of the storage version names a resourceVersion, and the objects that it has rewritten must be later. */
async function passNotedMoves(crds) {
  const notes = crds.flatMap(({ metadata }) => metadata.annotations?.['flux-crds/migration'] ?? []);
  for (const { since } of notes.map((note) => JSON.parse(note))) {
    let revision = 0;
    while (revision <= Number(since)) revision = Number((await etcdPut('/filler', '')).header.revision);
  }
}

/** `deploy` takes the releases to where that build left them. No sidecar runs meanwhile. */
export async function restore(world, stored, deploy, refusals) {
  const { kube } = world;
  await passNotedMoves(stored.crds);
  for (const [key, value] of Object.entries(stored.etcd ?? {})) await etcdPut(key, value);
  for (const crd of stored.crds) {
    await kube.create(crd);
    await kube.established(crd.metadata.name);
  }
  const gate = world.own(await replayGate(world, refusals));
  await deploy(world);
  gate.stop();
  for (const crd of stored.crds) await restoreCrd(kube, crd, stored.serverSet?.[crd.metadata.name]);
  for (const event of stored.events ?? []) await kube.create(event);
  for (const [name, annotations] of Object.entries(stored.releases))
    await kube.patch(`${world.releasePath(name)}?fieldManager=flux-crds`, { metadata: { annotations } });
}
