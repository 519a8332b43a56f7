import { pathOf } from './kube.ts';
import { versionsInEtcd } from './etcd.ts';

const managersOf = ({ managedFields }) =>
  Object.fromEntries(
    managedFields.map(({ manager, operation, subresource = '', fieldsV1 }) => [
      `${manager} ${operation} ${subresource}`.trim(),
      fieldsV1,
    ]),
  );

async function kindState(world, kind) {
  const crd = await world.live(kind);
  if (!crd) return null;
  const { metadata, spec, status } = crd;
  const { name: storage } = spec.versions.find((version) => version.storage);
  const objects = await world.kube.list(pathOf(world.resource(kind, '', {}, storage)));
  return {
    uid: metadata.uid,
    spec,
    labels: metadata.labels,
    annotations: metadata.annotations,
    managers: managersOf(metadata),
    storedVersions: status.storedVersions,
    inEtcd: kind === 'Widget' ? await versionsInEtcd(world) : undefined,
    objects: objects.map(({ metadata: { name, uid }, spec: data }) => ({ name, uid, spec: data })),
  };
}

async function releaseState(world, name) {
  const release = await world.getRelease(name);
  if (!release) return null;
  const { metadata, status } = release;
  return {
    ready: status?.conditions?.find(({ type }) => type === 'Ready')?.status,
    observed: status?.observedGeneration === metadata.generation,
    version: status?.history?.[0].chartVersion,
    state: metadata.annotations['flux-crds/state'],
  };
}

/** What a release and its CRDs have left in the cluster. */
export async function stateOf(world, name, kinds) {
  const [release, events, ...crds] = await Promise.all([
    releaseState(world, name),
    world.events(name),
    ...kinds.map((kind) => kindState(world, kind)),
  ]);
  return {
    release,
    crds: Object.fromEntries(kinds.map((kind, i) => [kind, crds[i]])),
    events: events.map(({ reason, message }) => `${reason}: ${message}`).sort(),
  };
}

const OPAQUE = /\b([\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{8,})\b/g;

/**
 * A state in a form that is the same in every world. Digests and uids differ between worlds, so all that is kept of one
 * is whether the state `before` had it too.
 */
export function comparable(world, state, before) {
  const known = new Set(JSON.stringify(before).match(OPAQUE));
  const text = JSON.stringify(state)
    .replaceAll(world.group, 'GROUP')
    .replaceAll(world.namespace, 'NAMESPACE')
    .replace(OPAQUE, (id) => (known.has(id) ? 'OLD' : 'NEW'));
  return JSON.parse(text);
}
