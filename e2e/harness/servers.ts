import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { pipeline } from 'node:stream';
import { json } from 'node:stream/consumers';
import { archiveOf } from './charts.ts';
import { listen } from './process.ts';

export const digestOf = (data, algorithm = 'sha256') =>
  `${algorithm}:${createHash(algorithm).update(data).digest('hex')}`;

async function serve(handler, host = '127.0.0.1') {
  const server = createServer(handler);
  const port = await listen(server, host);
  return {
    url: `http://${host}:${port}`,
    stop: () => void server.close().closeAllConnections(),
    restart: () => listen(server, host, port),
  };
}

/** A Helm repository, and a store of artifacts. `fault` may answer a download in its place. */
export async function startFileServer(host?) {
  const files = new Map();
  const headers = new Map();
  const entries = {};
  const state = { downloads: [], fault: undefined };
  const server = await serve(async (req, res) => {
    const data = req.url === '/index.yaml' ? JSON.stringify({ apiVersion: 'v1', entries }) : files.get(req.url);
    state.downloads.push({ path: req.url, agent: req.headers['user-agent'] });
    if (!(await state.fault?.(res, data, req))) res.writeHead(data ? 200 : 404, headers.get(req.url)).end(data);
  }, host);

  const put = (path, data, more?) => (files.set(path, data), headers.set(path, more), server.url + path);
  return Object.assign(state, server, {
    put,
    get: (path) => files.get(path),
    chart: (name, version) => files.get(`/${name}-${version}.tgz`),
    publish: async (chart) => {
      const { name, version } = chart;
      const archive = await archiveOf(chart);
      const entry = {
        apiVersion: 'v2',
        name,
        version,
        urls: [put(`/${name}-${version}.tgz`, archive)],
        digest: digestOf(archive).slice(7),
      };
      entries[name] = [entry, ...(entries[name] ?? []).filter((other) => other.version !== version)];
    },
  });
}

/** Receives what notification-controller would. */
export async function startReceiver() {
  const state = { posts: [], status: 202 };
  const server = await serve(async (req, res) => {
    state.posts.push(await json(req));
    res.writeHead(state.status).end();
  });
  return Object.assign(state, server);
}

/**
 * Stands between the sidecar and the real API server, to see its requests and to disturb them. `intercept` may delay a
 * request, or answer it and return true.
 */
export async function startProxy(kube) {
  const watches = new Set();
  const state = { requests: [], intercept: undefined };
  const server = await serve(async (req, res) => {
    const { pathname: path, searchParams: query } = new URL(req.url, 'http://proxy');
    const seen = { method: req.method, path, query, user: req.headers['impersonate-user'], accept: req.headers.accept };
    seen.writes = req.method !== 'GET' && !query.has('dryRun');
    state.requests.push(seen);
    if (await state.intercept?.(seen, res)) return;
    const upstream = request(
      kube.server + req.url,
      { method: req.method, headers: req.headers, ca: kube.ca },
      (answer) => {
        res.writeHead(answer.statusCode, answer.headers).flushHeaders();
        const watch = { path, answer, res };
        if (query.has('watch')) watches.add(watch);
        res.on('close', () => watches.delete(watch));
        answer.on('error', () => res.destroy()).pipe(res);
      },
    );
    res.on('close', () => upstream.destroy());
    pipeline(
      req,
      upstream.on('error', () => res.destroy()),
      () => {},
    );
  });
  const each = (resource, act) => [...watches].filter(({ path }) => path.endsWith(resource)).forEach(act);

  return Object.assign(state, server, {
    crdWrites: () => state.requests.filter(({ writes, path }) => writes && path.includes('/customresourcedefinitions')),
    /** The watch stays open and delivers nothing. */
    stall: (resource) => each(resource, ({ answer, res }) => answer.unpipe(res)),
    /** Ends watches as the API server does when their resourceVersion is too old. */
    expire: (resource) =>
      each(resource, ({ answer, res }) => {
        answer.unpipe(res);
        res.end(
          `${JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old resource version' } })}\n`,
        );
      }),
  });
}
