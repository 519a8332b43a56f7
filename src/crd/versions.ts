import { createHash } from 'node:crypto';
import { isObject } from '../json.ts';
import type { CrdSpec, CrdVersion, LiveCrd, Schema } from './types.ts';

export const versionOf = (spec: CrdSpec, name: string): CrdVersion | undefined =>
  spec.versions.find((version) => version.name === name);
export const storageOf = (spec: CrdSpec): string => spec.versions.find(({ storage }) => storage)?.name ?? '';
/** A patch of the status can leave the storage version out of `storedVersions`, although objects go on being stored in it. */
export const storedVersionsOf = ({ spec, status }: Pick<LiveCrd, 'spec' | 'status'>): string[] => [
  ...new Set([...(status?.storedVersions ?? []), storageOf(spec)]),
];

/**
 * If `storedVersions` lacks the storage version, a move of storage would erase the last trace of the objects in it. Any
 * write to the CRD makes the API server put that version back.
 */
export const isStorageUnrecorded = ({ spec, status }: LiveCrd): boolean =>
  status?.storedVersions?.includes(storageOf(spec)) === false;

/** Returns `spec` itself if no version changes. */
export function mapVersions(spec: CrdSpec, replace: (version: CrdVersion) => CrdVersion): CrdSpec {
  const versions = spec.versions.map(replace);
  return versions.every((version, i) => version === spec.versions[i]) ? spec : { ...spec, versions };
}

/** Returns `version` itself if it has no schema, or if its schema does not change. */
export function mapSchema(version: CrdVersion, replace: (schema: Schema) => Schema): CrdVersion {
  const schema = version.schema?.openAPIV3Schema;
  const openAPIV3Schema = isObject(schema) ? replace(schema) : schema;
  return openAPIV3Schema === schema ? version : { ...version, schema: { openAPIV3Schema } };
}

export const hasWebhook = (spec: CrdSpec): boolean => spec.conversion?.strategy === 'Webhook';
export const servedVersions = (spec: CrdSpec): string[] =>
  spec.versions.filter(({ served }) => served).map(({ name }) => name);

/** Returns the version in the `apiVersion` of an object, or of an entry of its managedFields. */
export const versionIn = ({ apiVersion }: { readonly apiVersion?: unknown }): string =>
  typeof apiVersion === 'string' ? apiVersion.replace(/^.*\//, '') : '';

/** Returns the served version through which objects are read with the least conversion. */
export const nearestServed = (spec: CrdSpec): string | undefined =>
  versionOf(spec, storageOf(spec))?.served ? storageOf(spec) : servedVersions(spec)[0];

/** Sorts versions as they come out: v1alpha1, v1beta1, v1, v2alpha1. Names of another form count as the oldest. */
export function compareVersionAge(a: string, b: string): number {
  const rank = (name: string): number => {
    const [, major = 0, stage = '', minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(name) ?? [];
    return (Number(major) * 3 + ['alpha', 'beta', ''].indexOf(stage)) * 1e6 + Number(minor);
  };
  return rank(a) - rank(b);
}

/** Computes what discovery shows for a storage version (apiserver: pkg/endpoints/discovery/storageversionhash.go). */
export const storageVersionHash = ({ group, names }: CrdSpec, version: string): string =>
  createHash('sha256').update(`${group}/${version}/${names.kind}`).digest().subarray(0, 8).toString('base64');
