import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gunzipSync, gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import { extract, pack } from 'tar-stream';

export const text = { type: 'string' };
export const integer = { type: 'integer' };
export const object = (properties, more = {}) => ({ type: 'object', properties, ...more });

/** A version whose `spec` has these fields. */
export function version(name, fields, more = {}) {
  return { name, served: true, storage: true, schema: { openAPIV3Schema: object({ spec: object(fields) }) }, ...more };
}

export function crd(kind, group, fields = { size: integer }, { metadata = {}, ...spec } = {}) {
  const plural = `${kind.toLowerCase()}s`;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, ...metadata },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions: [version('v1', fields)], ...spec },
  };
}

/** The fields of `spec` in a CRD's version. */
export const fieldsOf = (definition, index = 0) =>
  Object.keys(definition.spec.versions[index].schema.openAPIV3Schema.properties.spec.properties);

/** Fields that add about this many bytes of JSON to a CRD, shaped like a real one's. */
export function bulk(bytes) {
  const leaf = {
    type: 'string',
    description: 'A field that is described at the length that generated schemas have. '.repeat(3),
  };
  const group = object(Object.fromEntries(Array.from({ length: 20 }, (_, i) => [`field${i}`, { ...leaf }])));
  return Object.fromEntries(
    Array.from({ length: Math.ceil(bytes / JSON.stringify(group).length) }, (_, i) => [`group${i}`, group]),
  );
}

/** A template, for a chart that must render something. */
export const NOTE = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'note' } };

/** A template that the API server rejects, so that the upgrade which has it fails half way. */
export const INVALID_SERVICE = {
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'broken' },
  spec: { ports: [{ port: 70_000 }] },
};

export const yaml = (value) =>
  typeof value === 'string' || Buffer.isBuffer(value) ? value : dump(value, { noRefs: true, lineWidth: -1 });

/** A chart as a map of files. `subcharts` are other charts, and `files` are added as they are. */
export function chart(
  name,
  chartVersion,
  { crds = [], templates = [], values = {}, dependencies, subcharts = [], files = {} } = {},
) {
  const nested = subcharts.flatMap((subchart) =>
    Object.entries(subchart.files).map(([path, data]) => [`charts/${subchart.name}/${path}`, data]),
  );
  return {
    name,
    version: chartVersion,
    files: {
      'Chart.yaml': yaml({ apiVersion: 'v2', name, version: chartVersion, dependencies }),
      'values.yaml': yaml(values),
      ...Object.fromEntries(crds.map((item, i) => [`crds/${item.spec?.names.plural ?? i}.yaml`, yaml(item)])),
      ...Object.fromEntries(templates.map((item, i) => [`templates/${i}.yaml`, yaml(item)])),
      ...Object.fromEntries(nested),
      ...files,
    },
  };
}

export async function tarball(entries) {
  const tar = pack();
  for (const [name, data] of entries) tar.entry({ name, mtime: new Date(0) }, data);
  tar.finalize();
  return gzipSync(await buffer(tar));
}

/** The files of an archive, as `tarball` takes them. */
export async function entriesOf(archive) {
  const tar = extract();
  tar.end(gunzipSync(archive));
  const entries = [];
  for await (const entry of tar) {
    const data = await buffer(entry);
    if (entry.header.type === 'file') entries.push([entry.header.name, data]);
  }
  return entries;
}

export const archiveOf = async ({ name, files, archive }) =>
  archive ?? tarball(Object.entries(files).map(([path, data]) => [`${name}/${path}`, data]));

export function writeFolder(folder, files) {
  for (const [path, data] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), data);
  }
  return folder;
}

/** Public charts, which are not in the repository. CONTRIBUTING.md says which. */
export const REAL_CHARTS = resolve(process.env.CHARTS_DIR ?? '');
export const hasRealCharts = existsSync(join(REAL_CHARTS, 'cases.json'));
export const NO_REAL_CHARTS = 'CHARTS_DIR names no folder with a cases.json, so the public charts are not tried';

export function realChart(name, chartVersion) {
  const path = join(REAL_CHARTS, `${name}-${chartVersion}.tgz`);
  return { name, version: chartVersion, path, archive: readFileSync(path) };
}

/** What a cluster with kube-prometheus-stack has stored. None carries Helm's marks, so none is exempt. */
export function prometheusObjects(namespace) {
  const selector = { matchLabels: { app: 'shop' } };
  const endpoint = { port: 'metrics', interval: '30s', relabelings: [{ sourceLabels: ['a'], targetLabel: 'b' }] };
  const specs = {
    Prometheus: {
      replicas: 2,
      retention: '10d',
      serviceMonitorSelector: selector,
      remoteWrite: [{ url: 'http://store.example.com' }],
    },
    Alertmanager: { replicas: 3, containers: [{ name: 'proxy', image: 'proxy:1', ports: [{ containerPort: 80 }] }] },
    ServiceMonitor: { selector, endpoints: [endpoint] },
    PodMonitor: { selector, podMetricsEndpoints: [endpoint] },
    PrometheusRule: { groups: [{ name: 'shop', rules: [{ alert: 'Down', expr: 'up == 0', for: '5m' }] }] },
  };
  return Object.entries(specs).map(([kind, spec]) => ({
    apiVersion: 'monitoring.coreos.com/v1',
    kind,
    metadata: { namespace, name: 'shop' },
    spec,
  }));
}
