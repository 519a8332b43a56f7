import type { JsonObject } from '../json.ts';
import type { Inspection } from './compare.ts';
import { versionOf } from './versions.ts';
import type { Violation } from './findings.ts';
import { LossTally, type StoredObject } from './losses.ts';
import { ANYTHING, EMBEDDED, rootSchema } from './schema.ts';
import type { CrdSpec } from './types.ts';
import { newViolations } from './violations.ts';

/** Why a manifest does not go through a CRD as it is written. */
export type Misfit =
  | Violation
  | { readonly kind: 'pruned'; readonly path: string }
  /** `path` is the API version. */
  | { readonly kind: 'unserved'; readonly path: string };

/**
 * Made once for an API version, and run for each manifest of it. Only what the change brings counts, which for a new
 * CRD or version is everything. `inspections` add what the storage version would prune.
 */
export function newMisfits(
  version: string,
  [before, after]: readonly [CrdSpec | undefined, CrdSpec],
  inspections: readonly Inspection[],
): (manifest: JsonObject) => Misfit[] {
  const [old, next] = [before && versionOf(before, version), versionOf(after, version)];
  if (!next?.served) return () => (before && !old?.served ? [] : [{ kind: 'unserved', path: version }]);
  const [from, to] = [before && old?.served ? rootSchema(before, old) : undefined, rootSchema(after, next)];
  const violations = newViolations(version, from, to);
  const own = { version, via: version, before: from ?? { ...ANYTHING, [EMBEDDED]: true }, after: to };
  const all = [own, ...inspections.filter((inspection) => inspection.version === version)];
  return (manifest) => {
    const tally = new LossTally(() => false);
    tally.add(manifest as unknown as StoredObject, all);
    // An old default is no excuse here: an apply that names an unknown field fails.
    const pruned = tally.losses.filter(({ cause, exemption }) => cause === 'removed' && exemption !== 'status');
    return [
      ...[...new Set(pruned.map(({ path }) => path))].map((path) => ({ kind: 'pruned', path }) as const),
      ...violations(manifest),
    ];
  };
}
