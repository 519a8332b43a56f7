import { join } from 'node:path';
import { writeFolder, yaml } from './charts.ts';

// Small Flux repos, as maps from a path to an object, a list of objects or text.

const VERSIONS = {
  Kustomization: 'kustomize.toolkit.fluxcd.io/v1',
  HelmRelease: 'helm.toolkit.fluxcd.io/v2',
  FluxInstance: 'fluxcd.controlplane.io/v1',
  ResourceSet: 'fluxcd.controlplane.io/v1',
  ResourceSetInputProvider: 'fluxcd.controlplane.io/v1',
  ArtifactGenerator: 'source.extensions.fluxcd.io/v1beta1',
};

export const flux = (kind, name, spec, namespace = 'flux-system') => ({
  apiVersion: VERSIONS[kind] ?? 'source.toolkit.fluxcd.io/v1',
  kind,
  metadata: { name, namespace },
  spec,
});

/** With this environment git commits, and reads none of the developer's configuration. */
export const GIT_ENV = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: 'true',
  GIT_AUTHOR_NAME: 'test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_COMMITTER_NAME: 'test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
};

export const CHECKOUT = { kind: 'GitRepository', name: 'flux-system' };

export const kustomization = (name, path, more = {}) =>
  flux('Kustomization', name, { path, sourceRef: CHECKOUT, ...more });

export const helmRepository = (url, more = {}) => flux('HelmRepository', 'charts', { url, ...more });

/** A release in the namespace `shop`, of a chart from the HelmRepository `charts`. */
export function helmRelease(name, chart, version, more = {}, chartSpec = {}) {
  const sourceRef = { kind: 'HelmRepository', name: 'charts', namespace: 'flux-system' };
  return flux('HelmRelease', name, { chart: { spec: { chart, version, sourceRef, ...chartSpec } }, ...more }, 'shop');
}

export const core = (kind, name, fields, namespace = 'shop') => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, namespace },
  ...fields,
});

export const widget = (name, spec, apiVersion = 'shop.example.com/v1') => ({
  apiVersion,
  kind: 'Widget',
  metadata: { name, namespace: 'shop' },
  spec,
});

/** The files of a chart, in a folder of a repo. */
export const chartAt = (folder, { files }) =>
  Object.fromEntries(Object.entries(files).map(([path, data]) => [`${folder}/${path}`, data]));

export const textOf = (content) => (Array.isArray(content) ? content.map(yaml).join('---\n') : yaml(content));

export const writeRepo = (folder, files) =>
  writeFolder(folder, Object.fromEntries(Object.entries(files).map(([path, data]) => [path, textOf(data)])));

/** Writes `old` and `new` into a folder. `repoAt` is called with the chart version 1.0.0, and then with 2.0.0. */
export const writeBump = (folder, repoAt) => [
  writeRepo(join(folder, 'old'), repoAt('1.0.0')),
  writeRepo(join(folder, 'new'), repoAt('2.0.0')),
];
