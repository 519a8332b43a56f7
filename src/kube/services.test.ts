import { expect, test } from 'vitest';
import { choosePod, serviceNamed } from './services.ts';

test.for([
  ['source-controller.flux-system.svc.cluster.local.', 'flux-system/source-controller true'],
  ['source-controller.flux-system.svc.cluster.local', 'flux-system/source-controller true'],
  ['source-controller-shard1.flux-system.svc', 'flux-system/source-controller-shard1 true'],
  ['source-watcher.flux.svc.', 'flux/source-watcher true'],
  ['source-controller.flux-system.svc.prod.example.com.', 'flux-system/source-controller false'],
  ['source-controller.flux-system', 'flux-system/source-controller false'],
  ['example.com.', undefined],
  ['charts.example.com', undefined],
  ['charts.example.svcs.com', undefined],
  ['a.b.c.svc.cluster.local', undefined],
  ['localhost', undefined],
  ['127.0.0.1', undefined],
  ['[::1]', undefined],
])('the host %s names %s', ([host, expected]) => {
  const found = serviceNamed(host);
  expect(found && `${found.namespace}/${found.name} ${found.certain}`).toBe(expected);
});

const pod = (name, ready, { ports = [{ name: 'http', containerPort: 9090 }], ...metadata } = {}) => ({
  metadata: { name, ...metadata },
  spec: { containers: [{}, { ports }] },
  status: { conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }] },
});
const NAMED = { ports: [{ port: 80, targetPort: 'http' }] };
const UDP = { port: 80, protocol: 'UDP', targetPort: 53 };

test.for([
  ['a named port', NAMED, [pod('a', true)], 'a:9090'],
  ['a numbered port', { ports: [UDP, { port: 80, targetPort: 8080 }] }, [pod('a', true)], 'a:8080'],
  ['a headless Service', { ...NAMED, clusterIP: 'None' }, [pod('a', true)], 'a:80'],
  ['a standby', NAMED, [pod('a', false), { ...pod('b', false), status: {} }, pod('c', true)], 'c:9090'],
  ['a rollout', NAMED, [pod('a', true, { deletionTimestamp: 'now' }), pod('b', true)], 'b:9090'],
  ['a pod without the port', NAMED, [pod('a', true, { ports: [] }), pod('b', true)], 'b:9090'],
])('%s', ([, spec, pods, expected]) => {
  expect(Object.values(choosePod({ spec }, pods, 80)).join(':')).toBe(expected);
});

test.for([
  ['it has no port 80', { ports: [UDP] }, [pod('a', true)]],
  ['none of its pods is ready', NAMED, [pod('a', false)]],
  ['none of its pods has a port named http', NAMED, [pod('a', true, { ports: [] })]],
])('%s', ([message, spec, pods]) => {
  expect(() => choosePod({ spec }, pods, 80)).toThrow(message);
});
