// The clients of the Widget API that the random histories need besides Helm and the sidecar.
import { setTimeout as sleep } from 'node:timers/promises';
import { widgetsInEtcd } from './etcd.ts';
import { API_VERSIONS } from './histories.ts';
import { pathOf } from './kube.ts';
import { until } from './process.ts';

const OPERATOR_PAUSE_MS = 30;

export const widgetPath = (world, name, apiVersion) => pathOf(world.resource('Widget', name, {}, apiVersion));

/** Returns the versions that the live CRD serves, from the oldest to the newest. */
export async function servedVersions(world) {
  const versions = (await world.live('Widget'))?.spec.versions ?? [];
  return API_VERSIONS.filter((name) => versions.some((live) => live.name === name && live.served));
}

/**
 * Lists the Widgets, and returns by name the spec that a write through this version leaves to each. The writes are dry
 * runs, because real ones would put every version into managedFields, and no chart could then drop a version.
 */
export async function specsAfterWrite(world, apiVersion) {
  const specs = {};
  for (const { metadata } of await world.kube.list(`${widgetPath(world, '', apiVersion)}?limit=100&timeout=5s`)) {
    const path = `${widgetPath(world, metadata.name, apiVersion)}?dryRun=All`;
    specs[metadata.name] = (await world.kube.patch(path, { metadata: { labels: { written: 'again' } } })).spec;
  }
  return specs;
}

/**
 * Keeps writing these Widgets through every served version, so that a field which is missing for only a moment loses its
 * values. An empty patch prunes as any write does, and leaves no entry in managedFields.
 */
export function startBusyOperator(world, names) {
  let isStopped = false;
  const loop = (async () => {
    while (!isStopped) {
      for (const apiVersion of await servedVersions(world))
        for (const name of names)
          await world.kube.raw('PATCH', widgetPath(world, name, apiVersion), {}, 'application/merge-patch+json');
      await sleep(OPERATOR_PAUSE_MS);
    }
  })();
  return {
    async stop() {
      isStopped = true;
      await loop;
    },
  };
}

/**
 * Plays a project's own migration tool. The tool makes the newest version the storage version, writes every object back
 * with that version in its managedFields, and trims `status.storedVersions`. It does not expect that anyone moves the
 * storage version back meanwhile.
 */
export async function runMigrationTool(world) {
  const { kube } = world;
  const newest = (await servedVersions(world)).at(-1);
  await until('the storage version to move', async () => {
    const { metadata, spec } = await world.live('Widget');
    const versions = spec.versions.map((live) => ({ ...live, storage: live.name === newest }));
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { versions } };
    return kube.patch(`${world.crdPath('Widget')}?fieldManager=migration-tool`, patch);
  });
  await world.settle();
  // The API server goes on storing in the earlier version for a moment, so the writes are repeated until that has passed.
  await until('the objects to be written back', async () => {
    for (const { apiVersion, metadata } of await kube.list(widgetPath(world, '', newest))) {
      const { name, resourceVersion } = metadata;
      const managedFields = metadata.managedFields?.map((entry) => ({ ...entry, apiVersion }));
      await kube.patch(widgetPath(world, name, newest), { metadata: { resourceVersion, managedFields } });
    }
    const { name: storage } = (await world.live('Widget')).spec.versions.find((live) => live.storage);
    return Object.values(await widgetsInEtcd(world)).every(([apiVersion]) => apiVersion === storage);
  });
  await kube.patch(`${world.crdPath('Widget')}/status`, { status: { storedVersions: [newest] } });
}
