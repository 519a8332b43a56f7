import { pathOf } from './kube.ts';
import { pullChart } from './registry.ts';
import { digestOf } from './servers.ts';

const SOURCE = 'source.toolkit.fluxcd.io/v1';

export const requestedAtOf = ({ metadata }) => metadata.annotations?.['reconcile.fluxcd.io/requestedAt'];

export const condition = (status, reason, message = '', type = 'Ready') => ({
  type,
  status,
  reason,
  message,
  lastTransitionTime: new Date().toISOString(),
});

/** Gives a source the status that source-controller would. */
export function setArtifact(kube, source, { url, digest, revision }) {
  const artifact = {
    url,
    digest,
    revision,
    path: new URL(url).pathname.slice(1),
    lastUpdateTime: new Date().toISOString(),
  };
  const handled =
    source.kind === 'ExternalArtifact'
      ? {}
      : { observedGeneration: source.metadata.generation, lastHandledReconcileAt: requestedAtOf(source) };
  return kube.patch(`${pathOf(source)}/status`, {
    status: { ...handled, artifact, conditions: [condition('True', 'Succeeded')] },
  });
}

function fetchChart(files, { kind, spec }) {
  if (kind === 'HelmChart') {
    const { chart, version } = spec;
    return { archive: files.chart(chart, version), file: `${chart}-${version}.tgz`, revision: version };
  }
  const { archive, digest } = pullChart(files, spec);
  return { archive, file: `${digest}.tar.gz`, revision: `${spec.ref.tag}@${digest}` };
}

/** The source of a release: the one that its `chartRef` names, or the one that is made for `spec.chart`. */
export function sourceRefOf({ metadata, spec }) {
  const { namespace } = metadata;
  const templateKind = spec.chart?.kind === 'OCIRepository' ? 'OCIRepository' : 'HelmChart';
  const { kind = templateKind, name = `${namespace}-${metadata.name}` } = spec.chartRef ?? {};
  return { apiVersion: SOURCE, kind, metadata: { namespace, name } };
}

/** Plays source-controller for one release. Returns its source with a current artifact, if it has a source. */
export async function sourceOf(kube, files, release) {
  const { spec } = release;
  const object = sourceRefOf(release);
  const { kind } = object;
  const { namespace, name } = object.metadata;
  let source = await kube.get(pathOf(object));
  const addressOf = ({ chart, version, url, ref } = {}) => JSON.stringify([chart, version, url, ref?.tag]);
  if (spec.chart && addressOf(source?.spec) !== addressOf(spec.chart.spec)) {
    source = await kube.apply({ ...object, spec: { ...spec.chart.spec, interval: '1h' } });
  }
  if (!source) return undefined;
  const { observedGeneration, lastHandledReconcileAt } = source.status ?? {};
  if (observedGeneration === source.metadata.generation && lastHandledReconcileAt === requestedAtOf(source))
    return source;
  const { archive, file, revision } = fetchChart(files, source);
  const url = files.put(`/${kind.toLowerCase()}/${namespace}/${name}/${file}`, archive);
  return setArtifact(kube, source, { url, digest: digestOf(archive), revision });
}
