import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { chart, yaml } from '../../../testing/charts.ts';
import { listen, must, scratch } from '../../../testing/process.ts';
import { digestOf, startFileServer } from '../../../testing/servers.ts';
import { entryFor, HelmRepository } from './helm-repository.ts';

let home, files;
const pull = (version = '*', url = files.url) => new HelmRepository(url).pull('app', version);
const requests = () => files.downloads.splice(0).map(({ path }) => path);

beforeEach(async () => {
  home = scratch();
  for (const name of ['XDG_CACHE_HOME', 'HELM_CONFIG_HOME', 'HELM_CACHE_HOME']) vi.stubEnv(name, home);
  files = await startFileServer();
  for (const version of ['1.0.0', '2.0.0']) await files.publish(chart('app', version));
});

afterEach(() => {
  vi.unstubAllEnvs();
  files.stop();
  rmSync(home, { recursive: true });
});

const ENTRIES = Object.entries({
  '2.0.0+up1': '2026-01-01T12:00:00+02:00',
  '2.0.0+up2': '2026-01-01T11:00:00.123456789Z',
  '2.0.0+up3': '',
  '3.0.0-rc.1': '2026-03-01T00:00:00Z',
  '4.1': '2026-03-01T00:00:00Z',
  'v1.5.0': '2026-04-01T00:00:00Z',
}).map(([version, created]) => ({ version, created }));

test.for([
  ['*', '2.0.0+up2'],
  ['2.0.0', '2.0.0+up2'],
  ['2.0.0+up1', '2.0.0+up1'],
  ['1.5.0', 'v1.5.0'],
  ['>=2.0.0-0', '3.0.0-rc.1'],
  ['4.1', '4.1'],
  ['4.x', undefined],
])('the version %s takes %s', ([version, taken]) => {
  expect(entryFor(ENTRIES, version)?.version).toBe(taken);
});

test('the index is read once, and a cached archive is not downloaded again', async () => {
  const repository = new HelmRepository(files.url);
  const archives = await Promise.all(['1.x', '2.x'].map((version) => repository.pull('app', version)));
  expect(archives).toEqual([files.chart('app', '1.0.0'), files.chart('app', '2.0.0')]);
  expect(requests().sort()).toEqual(['/app-1.0.0.tgz', '/app-2.0.0.tgz', '/index.yaml']);
  expect([await pull(), requests()]).toEqual([archives[1], ['/index.yaml']]);
  await files.publish(chart('app', '2.0.0', { values: { republished: true } }));
  expect(await pull()).toEqual(files.chart('app', '2.0.0'));
});

const entryAt = (version, indent) => `${indent}- version: ${version}\n${indent}  urls: [app-${version}.tgz]\n`;
const AS_HELM_WRITES = `  app:\n${entryAt('1.0.0', '  ')}${entryAt('2.0.0', '  ')}  other:\n${entryAt('3.0.0', '  ')}`;

test.for([
  ['as Helm writes it', AS_HELM_WRITES],
  ['with CRLF', AS_HELM_WRITES.replaceAll('\n', '\r\n')],
  ['with indented lists and a comment', `  app:\n${entryAt('1.0.0', '    ')}# Next\n${entryAt('2.0.0', '    ')}`],
  ['with an anchor', `  other:\n  - urls: &urls [app-2.0.0.tgz]\n  app:\n  - {version: 2.0.0, urls: *urls}\n`],
])('an index %s is read', async ([, entries]) => {
  files.put('/index.yaml', `apiVersion: v1\nentries:\n${entries}generated: today\n`);
  expect(await pull()).toEqual(files.chart('app', '2.0.0'));
});

test.for([undefined, digestOf('other').slice(7), '../x'])(
  'an archive with the digest %s is not cached',
  async (digest) => {
    await files.publish(chart('app', '2.0.0'), { digest });
    expect(await pull()).toEqual(files.chart('app', '2.0.0'));
    files.put('/app-2.0.0.tgz', 'replaced');
    expect(String(await pull())).toBe('replaced');
  },
);

test('a relative URL is below the repository, with its query, and a version stays text', async () => {
  files.put(
    '/a/index.yaml?key=1',
    '\uFEFFapiVersion: v1\r\nentries:\r\n  app:\r\n  - {version: 1.10, urls: [b/app.tgz]}\r\n',
  );
  files.put('/a/b/app.tgz?key=1', 'archive', { 'Content-Encoding': 'gzip' });
  expect(String(await pull('1.10', `${files.url}/a?key=1`))).toBe('archive');
});

test('what is not found is named', async () => {
  await expect(pull('9.x')).rejects.toThrow(`the version 9.x is not found in ${files.url}`);
  await expect(new HelmRepository(files.url).pull('constructor', '*')).rejects.toThrow('has no such chart');
  await files.publish(chart('app', '3.0.0'), { urls: ['oci://127.0.0.1/app:3.0.0'] });
  await expect(pull()).rejects.toThrow('for which Flux needs an OCI source');
  files.put('/index.yaml', '<html>');
  await expect(pull()).rejects.toThrow('index.yaml is not the index of a Helm repository');
});

test('the login of helm repo add is used, and goes to another server only with --pass-credentials', async () => {
  files.fault = (res, _data, req) =>
    req.headers.authorization !== `Basic ${btoa('me:s3cret')}` && res.writeHead(401).end();
  await expect(pull()).rejects.toThrow('without a login');
  const add = ['repo', 'add', 'private', `${files.url}/`, '--username=me', '--password=s3cret', '--force-update'];
  await must('helm', add);
  expect(await pull()).toEqual(files.chart('app', '2.0.0'));

  const other = await startFileServer();
  onTestFinished(other.stop);
  other.fault = (res, _data, req) => res.end(req.headers.authorization ? 'login' : 'anonymous');
  await files.publish(chart('app', '3.0.0'), { urls: [`${other.url}/app.tgz`] });
  expect(String(await pull())).toBe('anonymous');
  await must('helm', [...add, '--pass-credentials']);
  expect(String(await pull())).toBe('login');
});

test('the CA and the client certificate of `helm repo add` are used', async () => {
  const [certFile, keyFile] = ['cert.pem', 'key.pem'].map((name) => join(home, name));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=charts'.split(' ');
  await must('openssl', [...request, '-addext', 'subjectAltName=IP:127.0.0.1', '-out', certFile, '-keyout', keyFile]);
  const [cert, key] = [certFile, keyFile].map((file) => readFileSync(file));
  const index = yaml({ apiVersion: 'v1', entries: { app: [{ version: '1.0.0', urls: ['app.tgz'] }] } });
  const server = createServer({ cert, key, ca: cert, requestCert: true }, (req, res) =>
    res.end(req.url === '/index.yaml' ? index : files.chart('app', '1.0.0')),
  );
  onTestFinished(() => void server.close());
  const url = `https://127.0.0.1:${await listen(server)}`;
  const pullWith = (settings) => {
    writeFileSync(join(home, 'repositories.yaml'), yaml({ repositories: [{ name: 'private', url, ...settings }] }));
    return pull('1.0.0', url);
  };
  await expect(pullWith({ certFile, keyFile })).rejects.toThrow('cannot be reached');
  await expect(pullWith({ caFile: certFile })).rejects.toThrow('cannot be reached');
  expect(await pullWith({ caFile: certFile, certFile, keyFile })).toEqual(files.chart('app', '1.0.0'));
});
