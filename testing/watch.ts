import { request } from 'node:https';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const RECONNECT_MS = 250;

/**
 * Keeps the objects of a collection by name, as an informer does. The copies may lag behind the API server, so the
 * harness uses them only to learn when a live read is worth its cost. `changes` counts the events so far.
 */
export function watchObjects(kube, path) {
  const controller = new AbortController();
  const { signal } = controller;
  const watch = { objects: new Map(), changes: 0, stop: () => controller.abort() };

  async function follow() {
    const url = `${kube.server}${path}${path.includes('?') ? '&' : '?'}watch=true&resourceVersion=0`;
    const response = await new Promise((resolve, reject) => {
      request(url, { ...kube.credentials, agent: false, signal }, resolve)
        .on('error', reject)
        .end();
    });
    // A new watch starts with an event for each object that exists.
    watch.objects.clear();
    for await (const line of createInterface({ input: response })) {
      const { type, object } = JSON.parse(line);
      if (type === 'DELETED') watch.objects.delete(object.metadata.name);
      else if (type === 'ADDED' || type === 'MODIFIED') watch.objects.set(object.metadata.name, object);
      watch.changes++;
    }
  }

  void (async () => {
    while (!signal.aborted) {
      await follow().catch(() => {});
      await sleep(RECONNECT_MS, undefined, { ref: false });
    }
  })();
  return watch;
}
