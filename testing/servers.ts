import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { archiveOf } from './charts.ts';
import { freePort } from './ports.ts';
import { listen } from './process.ts';

export const digestOf = (data, algorithm = 'sha256') =>
  `${algorithm}:${createHash(algorithm).update(data).digest('hex')}`;

export async function serve(handler, host = '127.0.0.1', wanted?) {
  const server = createServer(handler);
  const port = await listen(server, host, wanted ?? (await freePort()));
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
    const [path] = req.url.split('?');
    const index = path === '/index.yaml' ? JSON.stringify({ apiVersion: 'v1', entries }) : undefined;
    const data = files.get(req.url) ?? files.get(path) ?? index;
    state.downloads.push({ path: req.url, agent: req.headers['user-agent'] });
    if (!(await state.fault?.(res, data, req))) res.writeHead(data ? 200 : 404, headers.get(req.url)).end(data);
  }, host);

  const put = (path, data, more?) => (files.set(path, data), headers.set(path, more), server.url + path);
  return Object.assign(state, server, {
    put,
    get: (path) => files.get(path),
    chart: (name, version) => files.get(`/${name}-${version}.tgz`),
    /** `more` has further fields of the chart's entry in the index. */
    publish: async (chart, more = {}) => {
      const { name, version } = chart;
      const archive = await archiveOf(chart);
      const entry = {
        apiVersion: 'v2',
        name,
        version,
        urls: [put(`/${name}-${version}.tgz`, archive)],
        digest: digestOf(archive).slice(7),
        ...more,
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
