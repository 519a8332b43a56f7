import { createServer, type Server } from 'node:http';
import type { Metrics } from './metrics.ts';

/**
 * Serves /healthz, /readyz and /metrics. Neither probe depends on the API server, because a restart cannot end an
 * outage and would stall every release.
 */
export function probeServer(metrics: Metrics, isReady: () => boolean): Server {
  return createServer((request, response) => {
    const [path] = (request.url ?? '').split('?');
    if (path === '/healthz' || (path === '/readyz' && isReady())) response.end('ok\n');
    else if (path === '/readyz') response.writeHead(503).end('starting\n');
    else if (path !== '/metrics') response.writeHead(404).end();
    else
      void metrics.registry
        .metrics()
        .then((text) => response.writeHead(200, { 'Content-Type': metrics.registry.contentType }).end(text));
  });
}
