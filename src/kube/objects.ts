import { InputError } from '../errors.ts';

export interface ObjectMeta {
  readonly name: string;
  readonly namespace?: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation?: number;
  readonly deletionTimestamp?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
}

export interface KubeObject {
  readonly metadata: ObjectMeta;
}

export interface KubeList<T> {
  readonly metadata: {
    readonly resourceVersion: string;
    readonly continue?: string;
    readonly remainingItemCount?: number;
  };
  readonly items: readonly T[] | null;
}

export const CRDS = 'apiextensions.k8s.io/v1';

export function keyOf({ namespace, name }: { readonly namespace?: string; readonly name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Names come from users' objects. The API server decodes a path before it routes, so escaping is not enough. */
function segment(text: string): string {
  if (/^\.{0,2}$|[/%]/.test(text)) throw new InputError(`${JSON.stringify(text)} is not a valid Kubernetes name`);
  return encodeURIComponent(text);
}

export function resourcePath(apiVersion: string, resource: string, namespace?: string, name?: string): string {
  const parts = [
    ...apiVersion.split('/'),
    ...(namespace === undefined ? [] : ['namespaces', namespace]),
    resource,
    ...(name === undefined ? [] : [name]),
  ];
  return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${parts.map(segment).join('/')}`;
}

/** Returns the path of a CRD's objects in one version, or of one object. */
export const customResourcePath = (
  { group, names }: { readonly group: string; readonly names: { readonly plural: string } },
  version: string,
  { namespace, name }: Partial<ObjectMeta> = {},
): string => resourcePath(`${group}/${version}`, names.plural, namespace, name);

export const crdPath = (name?: string): string => resourcePath(CRDS, 'customresourcedefinitions', undefined, name);

/** Compares two resourceVersions, which are ordered within one resource type. */
export const isNewer = (version: string, than: string): boolean => BigInt(version) > BigInt(than);
