// The watch's cache also takes in live reads, whose answers can arrive after the watch has seen a later change.
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { connect } from '../../src/kube/connection.ts';
import { Store } from '../../src/kube/store.ts';
import { setUp } from '../../testing/fixture.ts';
import { until } from '../../testing/process.ts';

/** A cache of the world's ConfigMaps, which stand for sources and HelmReleases. */
async function watched() {
  const world = await setUp({ sidecar: false, proxied: true });
  const controller = new AbortController();
  world.own({ stop: () => controller.abort() });
  const path = `/api/v1/namespaces/${world.namespace}/configmaps`;
  const client = new KubeClient(connect({ kubeconfig: world.kubeconfig() }));
  const store = new Store(
    { name: 'ConfigMap', client, path: () => path, log: pino({ enabled: false }), signal: controller.signal },
    { summarize: () => true, onChange: () => {} },
  );
  await store.watch.attempted;
  const has = (name) => store.get(`${world.namespace}/${name}`) === true;
  const fetch = ({ name }) => world.kube.get(`${path}/${name}`);
  const remove = (name) => world.kube.delete(`${path}/${name}`);
  /** A watch delivers in order, so one that has shown a new object has shown all earlier changes. */
  const caughtUp = async (marker) => {
    await world.configMap(marker, {});
    await until('the watch', () => has(marker));
  };
  return { world, store, path, has, fetch, remove, caughtUp };
}

test('a read that arrives after the deletion does not bring the object back', async () => {
  const { world, store, has, remove, caughtUp } = await watched();
  const read = await world.configMap('gone', {});
  await remove('gone');
  await caughtUp('marker');
  store.offer(read);
  expect(has('gone')).toBe(false);
});

test('a read that arrives while the watch lists again does not bring the object back', async () => {
  const { world, store, has, remove, caughtUp } = await watched();
  world.proxy.stall('configmaps');
  const read = await world.configMap('gone', {});
  await remove('gone');
  world.proxy.onAnswer = () => store.offer(read);
  world.proxy.expire('configmaps');
  await caughtUp('first');
  await caughtUp('second');
  expect(has('gone')).toBe(false);
});

test('a refresh does not bring back an object that is deleted while it is fetched', async () => {
  const { world, store, path, has, fetch, remove, caughtUp } = await watched();
  world.proxy.stall('configmaps');
  await world.configMap('gone', {});
  await store.refresh(path, async (name) => {
    const read = await fetch(name);
    await remove('gone');
    world.proxy.expire('configmaps');
    await caughtUp('first');
    await caughtUp('second');
    return read;
  });
  expect(has('gone')).toBe(false);
});

test('a refresh keeps an object that is created again while the list is on its way', async () => {
  const { world, store, path, has, fetch, remove, caughtUp } = await watched();
  await caughtUp('back');
  world.proxy.intercept = async () => void (await remove('back'));
  world.proxy.onAnswer = async () => {
    await world.configMap('back', {});
    await caughtUp('marker');
  };
  await store.refresh(path, fetch);
  expect(has('back')).toBe(true);
});

test('a refresh finds what a stalled watch has missed', async () => {
  const { world, store, path, has, fetch, remove, caughtUp } = await watched();
  await caughtUp('old');
  world.proxy.stall('configmaps');
  await remove('old');
  await world.configMap('new', {});
  await store.refresh(path, fetch);
  expect([has('old'), has('new')]).toEqual([false, true]);
});
