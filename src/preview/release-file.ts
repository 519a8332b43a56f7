// Reads a HelmRelease that is passed with -f, as Git, `kustomize build` or `kubectl get` has it. The same files may
// hold the ConfigMaps and Secrets of its `valuesFrom`.
import { posix } from 'node:path';
import * as z from 'zod/mini';
import { InputError } from '../errors.ts';
import { parseObject, StringMap, withoutNulls } from '../flux/parse-object.ts';
import { parseHelmReleaseManifest } from '../flux/parse-release.ts';
import { helmNamesOf } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { DataObject, FindData } from '../flux/values.ts';
import { asObject, asString, isObject, type JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import type { ObjectReference } from '../flux/references.ts';
import { listOf } from '../report/wording.ts';

export interface FileObject {
  readonly file: string;
  readonly object: JsonObject;
}

/** What tells one HelmRelease from the others in a file. */
export interface ReleaseSelector {
  /** The name of the HelmRelease, or of its Helm release. */
  readonly name?: string;
  readonly namespace?: string;
  readonly chart?: string;
}

/** A release of which only the names are known. */
export function bareRelease(namespace: string, name: string, spec: HelmRelease['spec'] = {}): HelmRelease {
  return { apiVersion: '', metadata: { name, namespace, uid: '', resourceVersion: '' }, spec };
}

const ConfigData = z.object({ data: StringMap, stringData: StringMap });

const sameNamespace = (a: string | undefined, b: string | undefined): boolean => !a || !b || a === b;

export const findObject = (
  objects: readonly FileObject[],
  { kind, namespace, name }: ObjectReference,
): FileObject | undefined =>
  objects.findLast(({ object }) => {
    const metadata = asObject(object.metadata);
    return object.kind === kind && metadata.name === name && sameNamespace(namespace, asString(metadata.namespace));
  });

/** Returns the last part of the chart's name, path or OCI URL. */
function chartNameOf({ metadata, spec: { chart, chartRef } }: HelmRelease, objects: readonly FileObject[]): string {
  const { kind = '', name = '', namespace = metadata.namespace } = chartRef ?? {};
  const source = findObject(objects, { kind, namespace, name })?.object.spec;
  const address = chart?.spec.chart ?? chart?.spec.url ?? (isObject(source) ? (source.chart ?? source.url) : name);
  return typeof address === 'string' ? posix.basename(address) : '';
}

export const matchesName = (release: HelmRelease, name: string | undefined): boolean =>
  [undefined, release.metadata.name, helmNamesOf(release).helmName].includes(name);

export const matchesNamespace = (release: HelmRelease, namespace: string | undefined): boolean =>
  sameNamespace(release.metadata.namespace, namespace) || release.spec.targetNamespace === namespace;

/** Returns the only HelmRelease among the objects, or else the only one that the selector matches. */
export function selectRelease(
  objects: readonly FileObject[],
  { name, namespace, chart }: ReleaseSelector,
): HelmRelease | undefined {
  const all = objects
    .filter(({ object }) => object.kind === 'HelmRelease')
    .map(({ object, file }) => parseHelmReleaseManifest(object, file));
  if (all.length <= 1) return all[0];
  const named = all.filter((release) => matchesName(release, name) && matchesNamespace(release, namespace));
  const [only, other] = named.length > 1 ? named.filter((release) => chartNameOf(release, objects) === chart) : named;
  if (only && !other) return only;
  const keys = all.map(({ metadata }) => keyOf(metadata));
  const listed = listOf(keys, 5);
  throw new InputError(
    new Set(keys).size < keys.length
      ? `--values has a HelmRelease more than once (${listed}); to lay a patch over it, pass the output of kustomize build`
      : `--values has ${keys.length} HelmReleases (${listed}); choose one with --release-name and --namespace`,
  );
}

/** Looks a ConfigMap or a Secret up in the files. `fallback` is asked if they lack it, or if SOPS has encrypted it. */
export function findInFiles(objects: readonly FileObject[], { metadata }: HelmRelease, fallback: FindData): FindData {
  return async (kind, name): Promise<DataObject | undefined> => {
    const found = findObject(objects, { kind, namespace: metadata.namespace, name });
    if (!found || found.object.sops) return fallback(kind, name);
    const { data, stringData = {} } = parseObject(ConfigData, withoutNulls(found.object), `${found.file}: the ${kind}`);
    const encoded = Object.entries(stringData).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
    return { data: { ...data, ...(Object.fromEntries(encoded) as Record<string, string>) } };
  };
}
