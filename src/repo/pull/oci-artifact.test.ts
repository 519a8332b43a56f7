import { chmodSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { writeFolder } from '../../../testing/charts.ts';
import { must, scratch } from '../../../testing/process.ts';
import { CHART_LAYER, FLUX_LAYER, pushArtifact } from '../../../testing/registry.ts';
import { digestOf, startFileServer } from '../../../testing/servers.ts';
import { InputError } from '../../errors.ts';
import { cacheFolder } from './cache.ts';
import { findOciArtifact, pullOciChart } from './oci-artifact.ts';
import { UnknowableError } from '../unknown.ts';

let home, files, url;
const push = (tag, layers = [[CHART_LAYER, tag]]) => pushArtifact(files, 'org/app', tag, layers);
const digestOfTag = (tag) => digestOf(files.get(`/v2/org/app/manifests/${tag}`));
const pull = async (spec) => String(await (await findOciArtifact({ url, ...spec })).pullLayer(1000));
const failureOf = (spec) => pull(spec).catch((error) => [error instanceof UnknowableError, error.message]);

beforeEach(async () => {
  home = scratch();
  for (const name of ['XDG_CACHE_HOME', 'HELM_CONFIG_HOME', 'DOCKER_CONFIG']) vi.stubEnv(name, home);
  files = await startFileServer();
  for (const tag of ['latest', '1.0.0', '2.0.0_b1', 'v2.1.0', '4281937']) ({ url } = push(tag));
});

afterEach(() => {
  vi.unstubAllEnvs();
  files.stop();
  rmSync(home, { recursive: true });
});

test.for([
  [undefined, 'latest'],
  [{ tag: '2.0.0_b1' }, '2.0.0_b1'],
  [{ tag: 4281937 }, '4281937'],
  [{ semver: '>=1.0.0', tag: 'latest' }, 'v2.1.0'],
  [{ semver: '*', semverFilter: '^1' }, '1.0.0'],
])('the ref %j selects %s', async ([ref, tag]) => {
  expect([(await findOciArtifact({ url, ref })).digest, await pull({ ref })]).toEqual([digestOfTag(tag), tag]);
});

test('a digest wins over a tag and a range', async () => {
  const digest = digestOfTag('1.0.0');
  expect(await pull({ ref: { digest, semver: '*', tag: 'latest' } })).toBe('1.0.0');
  expect(await pull({ ref: { tag: `latest@${digest}` } })).toBe('1.0.0');
});

test.for([
  ['2.0.0+b1', '2.0.0_b1'],
  ['v2.1.0', 'v2.1.0'],
  ['*', '2.0.0_b1'],
])('the version %s of a chart in a HelmRepository is the tag %s', async ([version, tag]) => {
  expect(String(await pullOciChart(url, version, false))).toBe(tag);
});

test('the first layer is taken, or the first that layerSelector names, also through an index', async () => {
  push('layers', Object.entries({ [FLUX_LAYER]: 'first', [CHART_LAYER]: 'second' }));
  const manifests = [
    { digest: digestOfTag('latest'), platform: { os: 'linux', architecture: 'arm64' } },
    { digest: digestOfTag('layers') },
  ];
  files.put('/v2/org/app/manifests/index', JSON.stringify({ schemaVersion: 2, manifests }));
  for (const tag of ['layers', 'index']) {
    expect(await pull({ ref: { tag } })).toBe('first');
    expect(await pull({ ref: { tag }, layerSelector: { mediaType: CHART_LAYER } })).toBe('second');
  }
});

test('tags are listed page by page, and a 429 is retried', async () => {
  let isBusy = true;
  files.fault = (res, _data, req) => {
    if (!req.url.includes('tags/list') || req.url.includes('last')) return false;
    if (isBusy) res.writeHead(429).end();
    else res.writeHead(200, { Link: '</v2/org/app/tags/list?last=1>; rel="next"' }).end('{"tags":["1.0.0"]}');
    isBusy = false;
    return true;
  };
  expect(await pull({ ref: { semver: '*' } })).toBe('v2.1.0');
});

test.for([
  [{ ref: { tag: 'lastest' } }, 'org/app:lastest cannot be read: the server answers 404'],
  [{ ref: { tag: '../../other' } }, 'is no valid tag'],
  [{ ref: { digest: 'sha256:../x' } }, 'is no valid digest'],
  [{ ref: { semver: '9.x' } }, 'has no tag in the range 9.x'],
  [{ layerSelector: { mediaType: 'text/plain' } }, 'has no layer of the media type text/plain'],
  [{ url: 'oci://me:hunter2@127.0.0.1/app:1' }, 'oci://127.0.0.1/app:1 is not of the form'],
])('%j is an error', async ([spec, message]) => {
  expect(await failureOf(spec)).toEqual([false, expect.stringContaining(message)]);
});

test('a layer must match its digest, and stay within the limit', async () => {
  await expect((await findOciArtifact({ url })).pullLayer(3)).rejects.toThrow('over the limit');
  files.put(`/v2/org/app/blobs/${digestOf('latest')}`, 'forged');
  await expect(pull({})).rejects.toThrow(InputError);
  await expect(pull({})).rejects.toThrow('does not match its digest');
});

describe('the cache', () => {
  const blobDownloads = () => files.downloads.filter(({ path }) => path.includes('/blobs/')).length;

  test('spares the download, but a tag that has moved is followed', async () => {
    expect([await pull({}), await pull({}), blobDownloads()]).toEqual(['latest', 'latest', 1]);
    push('latest', [[CHART_LAYER, 'moved']]);
    expect(await pull({})).toBe('moved');
  });

  test('serves a digest without the registry, which cannot be known for a tag', async () => {
    await Promise.all([pull({}), pull({})]);
    files.stop();
    expect(await pull({ ref: { digest: digestOfTag('latest') } })).toBe('latest');
    expect(await failureOf({})).toEqual([true, expect.stringContaining('cannot be reached')]);
  });

  test('may be damaged, or impossible to write', async () => {
    await pull({});
    const folder = join(cacheFolder(), 'blobs');
    for (const name of readdirSync(folder)) writeFileSync(join(folder, name), 'damaged');
    expect(await pull({})).toBe('latest');
    rmSync(cacheFolder(), { recursive: true });
    writeFileSync(cacheFolder(), '');
    expect(await pull({})).toBe('latest');
  });
});

describe('a registry that wants a login', () => {
  const BASIC = `Basic ${btoa('me:s3cret')}`;
  const hostOf = () => new URL(files.url).host;
  const writeDockerConfig = (config) => writeFolder(home, { 'config.json': JSON.stringify(config) });

  /** The token service grants a token if `grants` takes the request's Authorization header and body. */
  function requireToken(grants) {
    const challenge = { 'WWW-Authenticate': `Bearer realm="${files.url}/token",service="registry"` };
    files.fault = async (res, _data, req) => {
      if (!req.url.startsWith('/token'))
        return req.headers.authorization !== 'Bearer t' && res.writeHead(401, challenge).end();
      return res.writeHead(grants(req.headers.authorization, await text(req)) ? 200 : 403).end('{"token":"t"}');
    };
  }

  test('gives an anonymous token, or cannot be known', async () => {
    requireToken(() => true);
    expect(await pull({ ref: { semver: '*' } })).toBe('v2.1.0');
    requireToken(() => false);
    expect(await failureOf({})).toEqual([true, `${url} cannot be read without a login (403 Forbidden)`]);
  });

  test('gets the one of helm registry login', async () => {
    files.fault = (res, _data, req) =>
      req.headers.authorization !== BASIC && res.writeHead(401, { 'WWW-Authenticate': 'Basic realm="a"' }).end();
    expect(await failureOf({})).toEqual([true, expect.stringContaining('without a login')]);
    // With an entry in the file, Helm does not turn to the developer's own keychain.
    writeFolder(home, { 'registry/config.json': '{"auths":{"other.test":{}}}' });
    await must('helm', ['registry', 'login', hostOf(), '--plain-http', '--username=me', '--password=s3cret']);
    expect(await pull({})).toBe('latest');
  });

  test("gets the one of docker login, and never another host's", async () => {
    requireToken((authorization) => authorization === BASIC);
    writeDockerConfig({ auths: { '127.0.0.1:1': { auth: btoa('me:s3cret') } } });
    expect(await failureOf({})).toEqual([true, expect.stringContaining('without a login')]);
    writeDockerConfig({ auths: { [`https://${hostOf()}/v1/`]: { auth: btoa('me:s3cret') } } });
    expect(await pull({})).toBe('latest');
  });

  test("gets the identity token of Docker's credential helper", async () => {
    requireToken((_authorization, body) => new URLSearchParams(body).get('refresh_token') === `for ${hostOf()}`);
    const helper = `#!/bin/sh\nprintf '{"Username":"<token>","Secret":"for %s"}' "$(cat)"\n`;
    chmodSync(join(writeFolder(home, { 'docker-credential-test': helper }), 'docker-credential-test'), 0o755);
    vi.stubEnv('PATH', home + delimiter + process.env.PATH);
    writeDockerConfig({ credHelpers: { [hostOf()]: 'test' } });
    expect(await pull({})).toBe('latest');
  });
});
