// @module-tag full
// A cluster on which Flux has installed the public charts is sound, so neither `audit` nor `status` may find fault.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { audit, auditedWorld } from '../../testing/audits.ts';
import {
  entriesOf,
  hasRealCharts,
  NO_REAL_CHARTS,
  NOTE,
  prometheusObjects,
  REAL_CHARTS,
  realChart,
  tarball,
  yaml,
} from '../../testing/charts.ts';
import { startCluster } from '../../testing/cluster.ts';
import { CRDS } from '../../testing/kube.ts';
import { cli } from '../../testing/process.ts';

let cluster;
beforeAll(async () => (cluster = hasRealCharts ? await startCluster() : undefined));
afterAll(() => cluster?.stop());

/** The archives have lost their templates, and Helm refuses a post-renderer that prints nothing. */
async function withTemplate({ name, version, archive }) {
  const entries = await entriesOf(archive);
  const template = [`${entries[0][0].split('/')[0]}/templates/note.yaml`, yaml({ ...NOTE, metadata: { name } })];
  return { name, version, archive: await tarball([...entries, template]) };
}

function objectsIn(namespace) {
  const object = (apiVersion, kind, spec) => ({ apiVersion, kind, metadata: { namespace, name: 'shop' }, spec });
  const backendRefs = [{ name: 'shop', port: 80 }];
  const gateway = 'gateway.networking.k8s.io/v1';
  const template = { name: 'main', container: { image: 'shop:1' } };
  return [
    ...prometheusObjects(namespace),
    object('toolhive.stacklok.dev/v1alpha1', 'MCPServer', { image: 'fetch:1', mcpPort: 9090 }),
    object(gateway, 'Gateway', { gatewayClassName: 'envoy', listeners: [{ name: 'web', port: 80, protocol: 'HTTP' }] }),
    object(gateway, 'HTTPRoute', {
      parentRefs: [{ name: 'shop' }],
      hostnames: ['shop.example.com'],
      rules: [
        { matches: [{ path: { value: '/cart' } }], backendRefs, timeouts: { request: '10s', backendRequest: '2s' } },
      ],
    }),
    object('gateway.envoyproxy.io/v1alpha1', 'BackendTrafficPolicy', {
      targetRefs: [{ group: 'gateway.networking.k8s.io', kind: 'HTTPRoute', name: 'shop' }],
      loadBalancer: { type: 'RoundRobin' },
    }),
    object('argoproj.io/v1alpha1', 'WorkflowTemplate', { templates: [template] }),
  ];
}

test('the public charts and their objects have no finding', { timeout: 600_000 }, async ({ skip }) => {
  if (!hasRealCharts) skip(NO_REAL_CHARTS);
  const world = await auditedWorld(cluster.kube, { flux: true, gate: true, sidecar: true });
  const { kube } = world;

  // Each chart gets the values that bring the most CRDs without sharing one with an earlier chart.
  const cases = JSON.parse(readFileSync(join(REAL_CHARTS, 'cases.json'), 'utf8'));
  const first = ['kube-prometheus-stack-88.5.3.tgz', 'toolhive-operator-crds-0.0.52.tgz', 'gateway-helm-v1.8.0.tgz'];
  const rankOf = ({ chart }) => Number(!first.includes(chart));
  const installed = new Set();
  const names = new Set();
  for (const { chart: file, values, crds } of cases.toSorted(
    (a, b) => rankOf(a) - rankOf(b) || b.crds.length - a.crds.length,
  )) {
    const [, name, version] = /^(.*)-(v?\d.*)\.tgz$/.exec(file);
    if (names.has(name) || crds.some((crd) => installed.has(crd))) continue;
    names.add(name);
    crds.forEach((crd) => installed.add(crd));
    await world.release(name, await withTemplate(realChart(name, version)), { values });
    await world.ready(name);
  }
  const served = new Set((await kube.list(CRDS)).map(({ spec }) => `${spec.group} ${spec.names.kind}`));
  const objects = objectsIn(world.namespace).filter(({ apiVersion, kind }) =>
    served.has(`${apiVersion.split('/')[0]} ${kind}`),
  );
  await kube.kubectl(['apply', '--server-side', '-f', '-'], objects.map(yaml).join('---\n'));

  expect(await audit(kube.kubeconfig)).toMatchObject({ all: [], code: 0, stderr: '' });
  const { stdout } = await cli(['status', `--kubeconfig=${kube.kubeconfig}`, '-n', world.namespace, '-o', 'json']);
  const { crds } = JSON.parse(stdout);
  expect(crds.map(({ name, state, owner }) => [name, state, owner.kind]).sort()).toEqual(
    [...installed].sort().map((name) => [name, 'ok', 'HelmRelease']),
  );
  expect(crds.reduce((sum, crd) => sum + crd.objects, 0)).toBe(objects.length);
});
