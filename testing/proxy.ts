import { request } from 'node:https';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { serve } from './servers.ts';

const EXPIRED = { type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old resource version' } };

/**
 * Stands between the sidecar and the real API server, to see its requests and to disturb them.
 *
 * - `intercept(request, response)` may delay a request, or answer it and return true.
 * - `onAnswer(request, { status, headers, body })` may delay what the API server has answered, or return another answer.
 * - `onEvent(watch)` is called before a watch delivers something, and may stall it.
 */
export async function startProxy(kube) {
  const watches = new Set();
  const state = { requests: [], intercept: undefined, onAnswer: undefined, onEvent: undefined };

  function relayWatch({ path }, answer, res) {
    let stalled = false;
    const watch = {
      path,
      stall: () => void (stalled = true),
      expire: () => {
        watch.stall();
        if (watches.delete(watch)) res.end(`${JSON.stringify(EXPIRED)}\n`);
      },
    };
    watches.add(watch);
    res.on('close', () => watches.delete(watch));
    res.writeHead(answer.statusCode, answer.headers).flushHeaders();
    // Whole lines only, so that a stall never cuts an event in two.
    let rest = '';
    answer.setEncoding('utf8').on('data', (text) => {
      const lines = (rest + text).split('\n');
      rest = lines.pop();
      for (const line of lines) {
        if (!stalled) state.onEvent?.(watch);
        if (!stalled) res.write(`${line}\n`);
      }
    });
    answer.on('end', () => stalled || (watches.delete(watch) && res.end(rest)));
  }

  async function relay(seen, answer, res) {
    const { onAnswer } = state;
    answer.on('error', () => res.destroy());
    if (seen.query.has('watch')) return relayWatch(seen, answer, res);
    if (!onAnswer) return void answer.pipe(res.writeHead(answer.statusCode, answer.headers));
    const body = await buffer(answer).catch(() => undefined);
    if (!body) return;
    const real = { status: answer.statusCode, headers: answer.headers, body };
    const given = (await onAnswer(seen, real)) ?? real;
    res.writeHead(given.status, given.headers).end(given.body);
  }

  const server = await serve(async (req, res) => {
    const { pathname: path, searchParams: query } = new URL(req.url, 'http://proxy');
    const seen = { method: req.method, path, query, user: req.headers['impersonate-user'], accept: req.headers.accept };
    seen.writes = req.method !== 'GET' && !query.has('dryRun');
    state.requests.push(seen);
    if (await state.intercept?.(seen, res)) return;
    const upstream = request(
      kube.server + req.url,
      { method: req.method, headers: req.headers, ca: kube.ca },
      (answer) => relay(seen, answer, res),
    );
    res.on('close', () => upstream.destroy());
    pipeline(
      req,
      upstream.on('error', () => res.destroy()),
      () => {},
    );
  });
  const watchesOf = (resource) => [...watches].filter(({ path }) => path.endsWith(resource));

  return Object.assign(state, server, {
    crdWrites: () => state.requests.filter(({ writes, path }) => writes && path.includes('/customresourcedefinitions')),
    /** The watch stays open and delivers nothing. */
    stall: (resource) => watchesOf(resource).forEach((watch) => watch.stall()),
    /** Ends watches as the API server does when their resourceVersion is too old. */
    expire: (resource) => watchesOf(resource).forEach((watch) => watch.expire()),
  });
}
