// Through etcd's JSON gateway, because the tools for Arm have no etcdctl.
import { inject } from 'vitest';

const base64 = (text) => Buffer.from(text).toString('base64');

async function call(method, body) {
  const url = `${inject('cluster').etcdUrl}/v3/kv/${method}`;
  const response = await fetch(url, { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const etcdPut = (key, value) => call('put', { key: base64(key), value: base64(value) });

const under = (prefix) => ({ key: base64(prefix), range_end: base64(`${prefix}\x7f`) });

/** Returns etcd's revision, which is the resourceVersion that a watch sees the deletion with. */
export const etcdDelete = async (key) => Number((await call('deleterange', { key: base64(key) })).header.revision);

export const etcdDeletePrefix = (prefix) => call('deleterange', under(prefix));

export async function etcdKeys(prefix) {
  const { kvs = [] } = await call('range', { ...under(prefix), keys_only: true });
  return kvs.map(({ key }) => Buffer.from(key, 'base64').toString());
}

/** The keys and values under a prefix, as one text. */
async function etcdDump(prefix) {
  const { kvs = [] } = await call('range', under(prefix));
  return kvs.flatMap(({ key, value }) => [key, value].map((part) => Buffer.from(part, 'base64').toString())).join('\n');
}

/** The world's Widgets as etcd has them, by name: the API version, and the spec. */
export async function widgetsInEtcd(world) {
  const lines = (await etcdDump(`/registry/${world.group}/widgets/`)).split('\n');
  const objects = lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  return Object.fromEntries(
    objects.map(({ apiVersion, metadata, spec }) => [metadata.name, [apiVersion.split('/')[1], spec]]),
  );
}

/** The API versions that etcd's Widgets name, as their own or in their managedFields. */
export async function versionsInEtcd(world) {
  const dump = await etcdDump(`/registry/${world.group}/widgets/`);
  return [
    ...new Set(
      dump
        .split(`"apiVersion":"${world.group}/`)
        .slice(1)
        .map((rest) => rest.split('"')[0]),
    ),
  ].sort();
}
