// Finds what a changed CRD would prune from, or reject in, the manifest of a custom resource.
import { isObject, type Json, type JsonObject } from '../json.ts';
import type { Inspection } from '../crd/compare.ts';
import { versionOf } from '../crd/versions.ts';
import type { Violation } from '../crd/violation-counts.ts';
import { LossTally, type StoredObject } from '../crd/losses.ts';
import { KEEP_EVERYTHING, EMBEDDED, rootSchema } from '../crd/schema.ts';
import type { CrdSpec } from '../crd/types.ts';
import { newViolations } from './violations.ts';

/** Says why the API server would not store a manifest as it is written. */
export type ManifestProblem =
  | Violation
  | { readonly kind: 'pruned'; readonly path: string }
  /** `path` is the API version. */
  | { readonly kind: 'unserved'; readonly path: string };

function withoutNulls(value: Json): Json {
  if (Array.isArray(value)) return value.filter((item) => item !== null).map(withoutNulls);
  if (!isObject(value)) return value;
  const entries = Object.entries(value).filter(([, child]) => child !== null);
  return Object.fromEntries(entries.map(([key, child]) => [key, withoutNulls(child)]));
}

/**
 * Returns a function that lists the problems of one manifest in this API version. Only problems that the change brings
 * count, and for a new CRD or version all do. `inspections` add the fields that the storage version would prune.
 */
export function newManifestProblems(
  version: string,
  [before, after]: readonly [CrdSpec | undefined, CrdSpec],
  inspections: readonly Inspection[],
  kubeVersion?: string,
): (manifest: JsonObject) => ManifestProblem[] {
  const oldVersion = before && versionOf(before, version);
  const newVersion = versionOf(after, version);
  if (!newVersion?.served) return () => (before && !oldVersion?.served ? [] : [{ kind: 'unserved', path: version }]);
  const oldSchema = before && oldVersion?.served ? rootSchema(before, oldVersion) : undefined;
  const newSchema = rootSchema(after, newVersion);
  const violations = newViolations(version, oldSchema, newSchema, kubeVersion);
  const ownInspection = {
    version,
    via: version,
    before: oldSchema ?? { ...KEEP_EVERYTHING, [EMBEDDED]: true },
    after: newSchema,
  };
  const allInspections = [ownInspection, ...inspections.filter((inspection) => inspection.version === version)];
  return (manifest) => {
    const tally = new LossTally(() => false);
    // A key without a value means nothing, unless an earlier schema has stored the null.
    tally.add((oldSchema ? manifest : withoutNulls(manifest)) as unknown as StoredObject, allInspections);
    // A field counts even if it holds its old default, because an apply that names an unknown field fails.
    const pruned = tally.losses.filter(({ cause, exemption }) => cause === 'removed' && exemption !== 'status');
    return [
      ...[...new Set(pruned.map(({ path }) => path))].map((path) => ({ kind: 'pruned', path }) as const),
      ...violations(manifest),
    ];
  };
}
