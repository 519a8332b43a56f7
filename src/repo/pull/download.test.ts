import dns from 'node:dns';
import { readFileSync, rmSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { listen, must, scratch } from '../../../testing/process.ts';
import { serve } from '../../../testing/servers.ts';
import { InputError } from '../../errors.ts';
import { download, UnreachableError } from './download.ts';
import { UnknowableError } from '../unknown.ts';

const MiB = 1024 * 1024;
const get = async (url, options = {}) => String(await download(url, { maxBytes: MiB, ...options }));
const failureOf = (...args) => get(...args).catch(({ constructor, message }) => [constructor, message]);

/** Gives each request to the next handler, and all further ones to the last. */
async function answering(...handlers) {
  const server = await serve((req, res) => (handlers.length > 1 ? handlers.shift() : handlers[0])(res, req));
  onTestFinished(server.stop);
  return server.url;
}
const status = (code, headers?) => (res) => res.writeHead(code, headers).end();
const ok = (res) => res.end('ok');

test.for([
  ['a 429', status(429)],
  ['a connection that is reset', (res) => res.destroy()],
  ['half a body', (res) => res.writeHead(200, { 'Content-Length': 9 }).write('o', () => res.destroy())],
  ['a redirect', status(307, { Location: '/elsewhere' })],
])('after %s the next request succeeds', async ([, first]) => {
  expect(await get(await answering(first, ok))).toBe('ok');
});

test.for([
  [status(404), InputError, 'the server answers 404 Not Found'],
  [status(503, { 'Retry-After': 3600 }), InputError, 'the server answers 503 Service Unavailable'],
  [status(401), UnknowableError, 'without a login (401 Unauthorized)'],
  [status(302, { Location: 'file:///absent' }), UnreachableError, 'cannot be reached'],
  [status(302, { Location: '/again' }), UnreachableError, 'cannot be reached'],
  [(res) => res.end(Buffer.alloc(MiB + 1)), InputError, 'over the limit of 1 MiB'],
  [
    (res) => res.writeHead(200, { 'Content-Encoding': 'gzip' }).end(gzipSync(Buffer.alloc(2 * MiB))),
    InputError,
    'over the limit of 1 MiB',
  ],
  [(res) => res.write('o'), UnreachableError, 'takes longer than 1 s'],
])('a failure has its kind and cause, and no credential (%#)', async ([handler, kind, cause]) => {
  const url = (await answering(handler)).replace('//', '//me:hunter2@');
  const [thrown, message] = await failureOf(`${url}/a?token=hunter2`, { timeoutSeconds: 1 });
  expect([thrown, message]).toEqual([kind, expect.stringContaining(cause)]);
  expect(message).not.toContain('hunter2');
});

test('a login stays with its origin when a request is redirected', async () => {
  const echo = (res, req) => res.end(req.headers.authorization ?? 'none');
  const headers = { Authorization: 'Bearer token' };
  const redirectedTo = async (Location) => get(await answering(status(307, { Location }), echo), { headers });
  expect(await redirectedTo('/blob')).toBe('Bearer token');
  expect(await redirectedTo(await answering(echo))).toBe('none');
});

test('a server that is down cannot be known, and only HTTP(S) is fetched', async () => {
  const { url, stop } = await serve(ok);
  stop();
  expect(await failureOf(url)).toEqual([UnreachableError, `${url} cannot be reached (ECONNREFUSED)`]);
  expect(await failureOf('data:,text')).toEqual([InputError, 'an address is no valid HTTP(S) URL']);
});

test("a URL's user and password are sent as a login", async () => {
  const url = await answering((res, req) => res.end(atob(req.headers.authorization.slice(6))));
  expect(await get(url.replace('//', '//me:p%40ss@'))).toBe('me:p@ss');
});

describe('a server with TLS', async () => {
  const folder = scratch();
  const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=DNS:charts.example.test'];
  const keyPair = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', 'key', '-out', 'cert'];
  await must('openssl', ['req', '-x509', ...keyPair, ...subject], { cwd: folder });
  const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(folder, name)));
  rmSync(folder, { recursive: true });
  const server = createServer({ key, cert }, (_req, res) => ok(res));
  const port = await listen(server);
  const url = `https://charts.example.test:${port}`;

  const tunnels = [];
  const proxy = createHttpServer().on('connect', (req, socket) => {
    tunnels.push(req.url);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket.on('error', () => {}));
  });
  const proxyHost = `127.0.0.1:${await listen(proxy)}`;
  beforeAll(() => {
    // Every name leads to loopback.
    vi.spyOn(dns, 'lookup').mockImplementation((_name, _options, done) =>
      done(null, [{ address: '127.0.0.1', family: 4 }]),
    );
  });
  afterEach(() => vi.unstubAllEnvs());
  afterAll(() => (vi.restoreAllMocks(), server.close(), proxy.close()));

  test.for([
    [{ HTTPS_PROXY: `http://${proxyHost}` }, 1],
    [{ https_proxy: proxyHost, NO_PROXY: 'ample.test' }, 1],
    [{ HTTPS_PROXY: proxyHost, no_proxy: 'other.test, example.test' }, 0],
    [{ HTTP_PROXY: proxyHost }, 0],
  ])('is reached through the proxy as Helm would reach it (%#)', async ([env, count]) => {
    for (const name of ['HTTPS_PROXY', 'https_proxy', 'NO_PROXY', 'no_proxy', 'HTTP_PROXY'])
      vi.stubEnv(name, env[name]);
    tunnels.length = 0;
    expect([await get(url, { tls: { ca: cert } }), tunnels.length]).toEqual(['ok', count]);
  });

  test('must have a trusted certificate, unless that is waived', async () => {
    const direct = `https://127.0.0.1:${port}`;
    expect(await failureOf(direct)).toEqual([UnreachableError, expect.stringContaining('SELF_SIGNED_CERT')]);
    expect(await get(direct, { tls: { skipVerify: true } })).toBe('ok');
  });
});
