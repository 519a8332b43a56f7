// A fault is `{ name, inject }`. `inject(world, strike)` sets the hooks of the world's proxy, and calls `strike` each
// time that it disturbs something, with a promise if the disturbance takes time to end.
import { setTimeout as sleep } from 'node:timers/promises';
import { CRDS } from './kube.ts';

/** What a request that changes nothing is about. */
export function kindOfRead({ writes, path, query }) {
  if (writes || query.has('watch')) return undefined;
  if (query.has('dryRun')) return 'a dry run';
  if (path.startsWith(CRDS)) return path === CRDS ? 'a list of CRDs' : 'a CRD';
  if (path.includes('/helmreleases')) return 'a HelmRelease';
  if (/^\/apis\/source\.toolkit\.fluxcd\.io\/\w+\/./.test(path)) return 'a source';
  return /^\/(apis\/[^/]+|api)\/\w+\/./.test(path) ? 'stored objects' : 'discovery';
}

function refuse(response, code) {
  const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, message: `an injected ${code}` };
  return response.writeHead(code, { 'Content-Type': 'application/json' }).end(JSON.stringify(status));
}

/** The API server has carried the write out, and the sidecar never hears of it. */
export const killAfterWrite = (number) => ({
  name: `SIGKILL after write ${number}`,
  mayLoseEvents: true,
  inject(world, strike) {
    let writes = 0;
    world.proxy.onAnswer = async (request, { status }) => {
      if (!request.writes || status >= 300 || ++writes !== number) return;
      const killed = world.sidecar.stop('SIGKILL');
      strike(
        request,
        killed.then(() => world.startSidecar()),
      );
      await killed;
    };
  },
});

export const refuseWrite = (code, number) => ({
  name: `${code} to write ${number}`,
  inject(world, strike) {
    let writes = 0;
    world.proxy.intercept = (request, response) =>
      request.writes && ++writes === number && (strike(request), refuse(response, code));
  },
});

/** Refuses the first read of this kind at each address. */
export const refuseRead = (code, kind) => ({
  name: `${code} to a read of ${kind}`,
  inject(world, strike) {
    const refused = new Set();
    world.proxy.intercept = (request, response) => {
      if (kindOfRead(request) !== kind || refused.has(request.path)) return false;
      refused.add(request.path);
      strike(request);
      return refuse(response, code);
    };
  },
});

/** Refuses every request once, and lets its repetition through. */
export const refuseEach = (code) => ({
  name: `${code} to every read and write`,
  inject(world, strike) {
    const refused = new Set();
    world.proxy.intercept = (request, response) => {
      const key = `${request.method} ${request.path}?${request.query}`;
      if (refused.delete(key)) return false;
      refused.add(key);
      strike(request);
      return refuse(response, code);
    };
  },
});

/** Whenever the answer to a GET of these kinds has changed, the earlier one is served once more. */
export function staleReads(...kinds) {
  const latest = new Map();
  function exchange(request, answer) {
    if (!kinds.includes(kindOfRead(request))) return undefined;
    const key = `${request.path}?${request.query} ${request.accept}`;
    const earlier = latest.get(key);
    latest.set(key, answer);
    return earlier && !earlier.body.equals(answer.body) ? earlier : undefined;
  }
  return {
    name: `stale reads of ${kinds.join(' and ')}`,
    /** Answers from before the flow are earlier ones too. */
    observe: (world) => void (world.proxy.onAnswer = (request, answer) => void exchange(request, answer)),
    inject(world, strike) {
      world.proxy.onAnswer = (request, answer) => {
        const earlier = exchange(request, answer);
        if (earlier) strike(request);
        return earlier;
      };
    },
  };
}

/** A watch cannot skip an event and go on. It can fall behind, and then be told that its resourceVersion is too old. */
export const loseEvents = (resource, lagMs) => ({
  name: `every watch of ${resource || 'anything'} loses its first event, and expires ${lagMs} ms later`,
  inject(world, strike) {
    world.proxy.onEvent = (watch) => {
      if (!watch.path.endsWith(resource)) return;
      watch.stall();
      strike({ method: 'WATCH', path: watch.path }, sleep(lagMs).then(watch.expire));
    };
  },
});
