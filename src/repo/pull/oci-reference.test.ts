import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test, vi } from 'vitest';
import { chart } from '../../../testing/charts.ts';
import { must, scratch } from '../../../testing/process.ts';
import { pushChart } from '../../../testing/registry.ts';
import { digestOf, startFileServer } from '../../../testing/servers.ts';
import { pullOciReference } from './oci-artifact.ts';

const home = scratch();
for (const name of ['HELM_CONFIG_HOME', 'HELM_CACHE_HOME', 'XDG_CACHE_HOME', 'DOCKER_CONFIG']) vi.stubEnv(name, home);
const files = await startFileServer();
for (const version of ['1.0.0', '1.1.0', '2.0.0+b1', 'v3.0.0']) await pushChart(files, 'app', chart('app', version));
const url = `oci://${new URL(files.url).host}/app`;
const digest = digestOf(files.get('/v2/app/manifests/1.1.0'));
afterAll(() => {
  vi.unstubAllEnvs();
  files.stop();
  rmSync(home, { recursive: true });
});

test.for([
  [':1.0.0'],
  [':1.0.0', '1.0.0'],
  [':v3.0.0'],
  ['', '2.0.0+b1'],
  [`@${digest}`],
  [`:1.1.0@${digest}`],
  [''],
  ['', '1.x'],
  ['', 'v3.0.0'],
])('a reference gives the chart that helm pull does: %s %s', async ([suffix, version]) => {
  const folder = mkdtempSync(join(home, 'helm-'));
  await must('helm', ['pull', url + suffix, '--plain-http', `--version=${version ?? ''}`, `--destination=${folder}`]);
  expect(await pullOciReference(url + suffix, version)).toEqual(readFileSync(join(folder, readdirSync(folder)[0])));
});

test.for([
  [`${url}:9.0.0`, undefined, /app:9.0.0 cannot be read.*404/],
  [`${url}:1.0.0`, '1.1.0', /--version is 1.1.0/],
  [url, '9.x', /no tag in the range 9.x/],
  [url.replace('//', '//me:hunter2@'), undefined, /without a login/],
  [url.replace('//', '//me:hunter2/x@'), undefined, /without a login/],
])('a reference is refused with its cause, and no password (%#)', async ([reference, version, cause]) => {
  const { message } = await pullOciReference(reference, version).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).not.toContain('hunter2');
});
