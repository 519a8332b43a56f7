import { randomBytes } from 'node:crypto';
import { crd } from './charts.ts';
import { until } from './process.ts';

const SOURCE = 'source.toolkit.fluxcd.io/v1';
const dormant = { interval: '1h', suspend: true };

/** For each kind that the sidecar watches, an object that nothing acts on. */
const MARKERS = [
  {
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    spec: { ...dormant, chartRef: { kind: 'HelmChart', name: 'none' } },
  },
  {
    apiVersion: SOURCE,
    kind: 'HelmChart',
    spec: { ...dormant, chart: 'none', sourceRef: { kind: 'HelmRepository', name: 'none' } },
  },
  { apiVersion: SOURCE, kind: 'OCIRepository', spec: { ...dormant, url: 'oci://127.0.0.1/none' } },
  { apiVersion: SOURCE, kind: 'ExternalArtifact', spec: {} },
  { apiVersion: 'v1', kind: 'ConfigMap' },
  { apiVersion: 'v1', kind: 'Secret' },
  crd('Marker', 'settle.example.com'),
];

/** The resourceVersion that the sidecar's watch on a kind has reached, according to its metrics. */
export const watchedVersion = (metrics, kind) =>
  Number(new RegExp(`watch_resource_version\\{kind="${kind}"\\} (\\d+)`).exec(metrics)?.[1] ?? 0);

export const isIdle = (metrics) => metrics.includes('\nflux_crds_work_in_flight 0\n');

/**
 * Waits until the sidecar has seen all that has happened so far, and has nothing left to do. A watch delivers in order,
 * so one that has reached a marker has delivered everything before it.
 */
export async function settle({ kube, sidecar, meta }) {
  const annotations = { marker: randomBytes(4).toString('hex') };
  const written = await Promise.all(
    MARKERS.map((marker) =>
      kube.apply({ ...marker, metadata: { ...(marker.metadata ?? meta('marker')), annotations } }),
    ),
  );
  await until(
    'the sidecar to settle',
    async () => {
      const metrics = await sidecar.metrics();
      const behind = written.find(
        ({ kind, metadata }) => watchedVersion(metrics, kind) < Number(metadata.resourceVersion),
      );
      if (behind) throw new Error(`the watch on ${behind.kind} is behind`);
      return isIdle(metrics);
    },
    { intervalMs: 20 },
  );
}
