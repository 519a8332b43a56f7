import { once } from 'node:events';
import { readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { chart } from '../../testing/charts.ts';
import { scratch } from '../../testing/process.ts';
import { pushChart } from '../../testing/registry.ts';
import { digestOf, startFileServer } from '../../testing/servers.ts';
import { loadArchive } from './load.ts';
import { pullChart, usesPlainHttp, withoutCredentials } from './pull.ts';

const home = scratch();
const temporary = scratch();
const files = await startFileServer();
const registry = `oci://${new URL(files.url).host}/charts`;
const withLogin = (password) => registry.replace('//', `//me:${password}@`);
const versionOf = async (reference) => (await loadArchive(await pullChart(reference, 'helm'), '')).metadata.version;

beforeAll(async () => {
  for (const name of ['CONFIG', 'CACHE', 'DATA']) vi.stubEnv(`HELM_${name}_HOME`, join(home, name));
  vi.stubEnv('DOCKER_CONFIG', home);
  vi.stubEnv('TMPDIR', temporary);
  for (const version of ['1.0.0', '1.1.0', '2.0.0']) await pushChart(files, 'charts/app', chart('app', version));
});

afterAll(() => {
  vi.unstubAllEnvs();
  files.stop();
  for (const folder of [home, temporary]) rmSync(folder, { recursive: true });
});

test('a chart is pulled by tag, digest or range, and no file is left', async () => {
  const digest = digestOf(files.get('/v2/charts/app/manifests/1.1.0'));
  const references = [
    { ref: `${registry}/app:1.0.0` },
    { ref: `${registry}/app@${digest}`, plainHttp: true },
    { ref: `${registry}/app`, plainHttp: true },
    { ref: `${registry}/app`, version: '1.x' },
  ];
  expect(await Promise.all(references.map(versionOf))).toEqual(['1.0.0', '1.1.0', '2.0.0', '1.1.0']);
  expect(readdirSync(temporary)).toEqual([]);
});

test('a registry on loopback gets plain HTTP only if it does not speak TLS', async () => {
  // Without a certificate this server fails every handshake, which is no reason to drop TLS.
  const secure = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => secure.close());
  await once(secure, 'listening');
  expect(await usesPlainHttp({ ref: `oci://127.0.0.1:${secure.address().port}/app` })).toBe(false);
  expect(await usesPlainHttp({ ref: `${registry}/app` })).toBe(true);
});

test.for([
  [{ ref: `${registry}/app`, version: '--untar' }, /--untar/],
  [{ ref: `${withLogin('hunter2/x')}/app` }, /not a valid URL/],
  [{ ref: `${withLogin('hunter2')}/app:1.0.0` }, /cannot pull oci:\/\/127/],
  [{ ref: `${registry}/app:9.0.0` }, /not found/],
])('%j is refused with its cause, and no password', async ([reference, cause]) => {
  const { message } = await pullChart(reference, 'helm').catch((error) => error);
  expect(message).toMatch(cause);
  expect([message.includes('hunter2'), readdirSync(temporary)]).toEqual([false, []]);
});

test('a missing helm is named', async () => {
  await expect(pullChart({ ref: `${registry}/app` }, join(home, 'absent'))).rejects.toThrow('--helm-binary');
});

test.for([
  ['https://me:p@ss@host/a', 'https://host/a'],
  ['https://token@host/a?sig=1 failed', 'https://host/a failed'],
  ['https://me:12/34@host/a', 'https://host/a'],
  ['oci://host:5000/a@sha256:ab', 'oci://host:5000/a@sha256:ab'],
])('%s is shown as %s', ([text, shown]) => {
  expect(withoutCredentials(text)).toBe(shown);
});
