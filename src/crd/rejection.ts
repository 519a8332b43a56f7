// The faults for which the API server rejects a CRD, as far as two specs show them. Where there is a cluster, its dry
// run is asked instead. The wording follows apiextensions-apiserver's pkg/apis/apiextensions/validation/validation.go.
import type { CrdSpec } from './types.ts';

const immutable = (path: string, value: string): string => `${path}: Invalid value: "${value}": field is immutable`;

/** Returns why the API server would reject `desired`, or undefined if only a dry run can tell. */
export function foreseeRejection(live: CrdSpec | undefined, desired: CrdSpec): string | undefined {
  if (live && live.scope !== desired.scope) return immutable('spec.scope', desired.scope);
  if (live && live.names.kind !== desired.names.kind) return immutable('spec.names.kind', desired.names.kind);
  const storageVersions = desired.versions.filter(({ storage }) => storage);
  return storageVersions.length === 1 ? undefined : 'must have exactly one version marked as storage version';
}
