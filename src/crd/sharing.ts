// Several releases may ship one CRD. One of them owns it, and the others are its "sharers". A sharer only ever adds to
// the CRD, and the owner keeps what its sharers still ship, so no release goes without a field and none take turns.
import { hasPath, rootSchema } from './schema.ts';
import type { CrdSpec, LiveCrd, Marks } from './types.ts';
import { hasWebhook, servedVersions, storageOf } from './versions.ts';
import { keepAll, widen, type StayingVersion } from './widen.ts';

/** The sharers, as `namespace/name` separated by commas. */
export const SHARERS_ANNOTATION = 'flux-crds/shared-with';

export const sharersOf = ({ annotations }: Marks): string[] =>
  (annotations?.[SHARERS_ANNOTATION] ?? '').split(/[\s,]+/).filter((key) => /^[^/]+\/[^/]+$/.test(key));

/** A conversion webhook knows only the versions of its own chart, so with one, no version passes between two copies. */
function versionsFrom(sharers: readonly CrdSpec[], owners: CrdSpec): StayingVersion[] {
  if ([...sharers, owners].some(hasWebhook)) return [];
  return sharers.flatMap(servedVersions).map((name) => ({ name, served: true }));
}

/** Returns the live spec with the fields, served versions and enum values that only a sharer's copy has. */
export function withAdditionsOf(copy: CrdSpec, live: LiveCrd): CrdSpec {
  const source = { metadata: live.metadata, spec: copy, status: { storedVersions: [storageOf(copy)] } };
  return widen(live.spec, source, { keep: keepAll, versions: versionsFrom([copy], live.spec), holdStorage: false });
}

/** Returns the owner's copy with those parts of the live CRD that the sharers' copies have too. */
export function withSharedParts(copy: CrdSpec, live: LiveCrd, sharers: readonly CrdSpec[]): CrdSpec {
  if (sharers.length === 0) return copy;
  const schemas = sharers.flatMap((spec) => spec.versions.map((version) => rootSchema(spec, version)));
  return widen(copy, live, {
    keep: (path) => schemas.some((schema) => hasPath(schema, path)),
    versions: versionsFrom(sharers, copy).filter(({ name }) => servedVersions(live.spec).includes(name)),
    holdStorage: false,
  });
}
