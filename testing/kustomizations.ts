// Applies objects through a Flux Kustomization: with the kustomize-controller of FLUX_BIN_DIR, or else as it would.
import { join } from 'node:path';
import { tarball, yaml } from './charts.ts';
import { pathOf } from './kube.ts';
import { freePort } from './ports.ts';
import { start, until } from './process.ts';
import { FLUX_BIN_DIR } from './real-flux.ts';
import { digestOf } from './servers.ts';
import { condition, setArtifact } from './stand-in-sources.ts';

const GROUP = 'kustomize.toolkit.fluxcd.io';

export async function startKustomizeController({ kube, namespace, folder, own }) {
  const health = `127.0.0.1:${await freePort()}`;
  const args = [
    '--metrics-addr=0',
    '--watch-all-namespaces=false',
    `--health-addr=${health}`,
    '--requeue-dependency=1s',
    '--feature-gates=ExternalArtifact=true',
  ];
  const env = { KUBECONFIG: kube.kubeconfig, RUNTIME_NAMESPACE: namespace, HOME: folder };
  own(start(join(FLUX_BIN_DIR, 'kustomize-controller'), args, { env }));
  await until('kustomize-controller', async () => (await fetch(`http://${health}/readyz`)).ok);
}

function inventoryEntry({ apiVersion, kind, metadata: { namespace = '', name } }) {
  const [v, group = ''] = apiVersion.split('/').reverse();
  return { id: `${namespace}_${name}_${group}_${kind}`, v };
}

const keepsFromPruning = ({ metadata }) =>
  [metadata.labels, metadata.annotations].some((marks) => marks?.[`${GROUP}/prune`] === 'disabled');

/** Returns the Kustomizations of a world. Each has an ExternalArtifact of the same name as its source. */
export function kustomizationsOf(world) {
  const { kube, namespace, files, meta } = world;
  const kustomizationOf = (name) => ({ apiVersion: `${GROUP}/v1`, kind: 'Kustomization', metadata: meta(name) });
  const path = (name) => pathOf(kustomizationOf(name));
  const applied = new Map();
  let controller;

  async function prune(name, objects) {
    for (const object of objects.toReversed()) {
      const live = await kube.get(pathOf(object));
      if (live?.metadata.labels?.[`${GROUP}/name`] !== name || keepsFromPruning(live)) continue;
      // kustomize-controller tries again after a refusal, and by then the object may be protected.
      await kube.delete(pathOf(object)).catch(async (error) => {
        if (!keepsFromPruning(await kube.get(pathOf(object)))) throw error;
      });
    }
  }

  async function reconcileAsStandIn({ metadata: { name, generation }, spec }, objects) {
    const labels = { [`${GROUP}/name`]: name, [`${GROUP}/namespace`]: namespace };
    for (const object of objects) {
      const metadata = { ...object.metadata, labels: { ...object.metadata.labels, ...labels } };
      await until(`${object.kind} to be applied`, () => kube.apply({ ...object, metadata }, 'kustomize-controller'));
    }
    const entries = objects.map(inventoryEntry);
    const isStale = (object) => !entries.some(({ id }) => id === inventoryEntry(object).id);
    if (spec.prune) await prune(name, (applied.get(name) ?? []).filter(isStale));
    applied.set(name, objects);
    const status = {
      observedGeneration: generation,
      inventory: { entries },
      conditions: [condition('True', 'Succeeded')],
    };
    await kube.patch(`${path(name)}/status`, { status });
  }

  /** Puts these objects into the source of a Kustomization, and creates or changes the Kustomization. */
  async function push(name, objects, spec) {
    const archive = await tarball([['objects.yaml', objects.map(yaml).join('---\n')]]);
    const digest = digestOf(archive);
    const sourceRef = { kind: 'ExternalArtifact', name: `kustomization-${name}` };
    const source = await kube.apply({
      apiVersion: 'source.toolkit.fluxcd.io/v1',
      kind: sourceRef.kind,
      metadata: meta(sourceRef.name),
      spec: {},
    });
    await setArtifact(kube, source, { url: files.put(`/${digest}.tar.gz`, archive), digest, revision: digest });
    const kustomization = await kube.apply({
      ...kustomizationOf(name),
      spec: { interval: '1h', retryInterval: '1s', prune: true, sourceRef, ...spec },
    });
    if (FLUX_BIN_DIR) await (controller ??= startKustomizeController(world));
    return { kustomization, digest };
  }

  const untilStatus = (name, what, check) =>
    until(`Kustomization ${name} ${what}`, async () => {
      const { metadata, status } = await kube.get(path(name));
      if (check(status, metadata)) return true;
      throw new Error(JSON.stringify(status.conditions));
    });

  return {
    path,

    /** Creates or changes a Kustomization whose source has these objects, and waits until it has applied them. */
    async apply(name, objects, spec = {}) {
      const { kustomization, digest } = await push(name, objects, spec);
      if (!FLUX_BIN_DIR) return reconcileAsStandIn(kustomization, objects);
      await untilStatus(
        name,
        'to be applied',
        (status, { generation }) => status.lastAppliedRevision === digest && status.observedGeneration === generation,
      );
    },

    /** Changes what the source has, and waits for nothing. */
    push,

    /** Like `apply`, but the Kustomization depends on one that is not ready, and so applies nothing. */
    async block(name, objects) {
      const reason = 'DependencyNotReady';
      await push(name, objects, { dependsOn: [{ name: 'never-ready' }] });
      if (!FLUX_BIN_DIR)
        await kube.patch(`${path(name)}/status`, { status: { conditions: [condition('False', reason)] } });
      await untilStatus(name, 'to wait', ({ conditions }) => conditions.some((found) => found.reason === reason));
    },

    /** Like `apply`, but with one object that the cluster cannot take. */
    async fail(name, object) {
      const reason = 'ReconciliationFailed';
      await push(name, [object], { retryInterval: '1h' });
      if (!FLUX_BIN_DIR) {
        const { kind, apiVersion } = object;
        const error = await kube.apply(object, 'kustomize-controller').catch(({ message }) => message);
        const cause = /failed to create typed patch.*in schema/.exec(error)?.[0];
        const message = `dry-run failed: ${cause ?? `no matches for kind "${kind}" in version "${apiVersion}"`}`;
        await kube.patch(`${path(name)}/status`, {
          status: { conditions: [{ ...condition('False', reason), message }] },
        });
      }
      await untilStatus(name, 'to fail', ({ conditions }) => conditions.some((found) => found.reason === reason));
    },

    /** Deletes a Kustomization, and with it what it prunes. */
    async delete(name) {
      const { spec } = await kube.get(path(name));
      const { deletionPolicy = 'MirrorPrune' } = spec;
      const prunes = deletionPolicy === 'MirrorPrune' ? spec.prune : deletionPolicy !== 'Orphan';
      if (!FLUX_BIN_DIR && prunes) await prune(name, applied.get(name));
      await kube.delete(path(name));
      await until(`Kustomization ${name} to be gone`, async () => !(await kube.get(path(name))));
    },
  };
}
