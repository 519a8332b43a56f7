// A migration that moves the storage version notes the move on the CRD. Any process can then take the move back, also
// after the one that made it has crashed.
import * as z from 'zod/mini';
import { digestOf, isObject, own, parseJson, sameJson, type Json, type JsonObject } from '../json.ts';
import { owns } from './field-owners.ts';
import type { CrdMetadata, CrdSpec, CrdVersion, LiveCrd } from './types.ts';
import { versionOf } from './versions.ts';

export const MIGRATION_ANNOTATION = 'flux-crds/migration';

const StorageMove = z.object({
  /** Who made the move: the sidecar, or `flux-crds migrate`. */
  by: z.enum(['sidecar', 'command']),
  /** False if the CRD had no objects, and nobody has asked for any to be rewritten. */
  writesObjects: z.boolean(),
  /** The storage version before the move, and after it. */
  from: z.string(),
  to: z.string(),
  /** `status.storedVersions` before the move. */
  storedVersions: z.array(z.string()),
  /** An object with a later resourceVersion than this may have been stored in `to`. */
  since: z.string().check(z.regex(/^\d+$/)),
  /** The merge patch that gives the version `to` its earlier definition. Null if the move added that version. */
  restore: z.nullable(z.custom<JsonObject>(isObject)),
  /** The digest of the versions as the move left them. */
  digest: z.string(),
});
export type StorageMove = z.infer<typeof StorageMove>;

/** Moving back changes only the storage flags, so the digest leaves them out. */
export const digestOfVersions = ({ versions }: CrdSpec): string =>
  digestOf(versions.map((version) => ({ ...version, storage: undefined })));

/** Returns the move that is noted on a CRD, even if out of date. A note that someone has garbled counts as none. */
export function notedMove({ annotations }: CrdMetadata): StorageMove | undefined {
  try {
    return StorageMove.parse(parseJson(annotations?.[MIGRATION_ANNOTATION] ?? ''));
  } catch {
    return undefined;
  }
}

/** Returns the move if it can still be taken back, which ends once anyone else has written the versions. */
export function reversibleMove({ metadata, spec }: LiveCrd): StorageMove | undefined {
  const move = notedMove(metadata);
  return move?.digest === digestOfVersions(spec) ? move : undefined;
}

function mergePatchBetween(from: JsonObject, to: JsonObject): JsonObject {
  const changed = [...new Set([...Object.keys(from), ...Object.keys(to)])].flatMap((key): [string, Json][] => {
    const present = own(from, key);
    const wanted = own(to, key);
    if (sameJson(present, wanted)) return [];
    return [[key, isObject(present) && isObject(wanted) ? mergePatchBetween(present, wanted) : (wanted ?? null)]];
  });
  return Object.fromEntries(changed);
}

function withMergePatch(target: JsonObject, patch: JsonObject): JsonObject {
  const patched = Object.entries(patch).map(([key, value]): [string, Json] => {
    const present = own(target, key);
    return [key, isObject(present) && isObject(value) ? withMergePatch(present, value) : value];
  });
  const entries = Object.entries({ ...target, ...Object.fromEntries(patched) });
  return Object.fromEntries(entries.filter(([key]) => own(patch, key) !== null));
}

/** Computes the `restore` of a move to this version, from the spec before the move and the spec after it. */
export function restorePatch(before: CrdSpec, after: CrdSpec, version: string): StorageMove['restore'] {
  const earlier = versionOf(before, version);
  const moved = versionOf(after, version);
  if (!earlier || !moved) return null;
  return mergePatchBetween(moved as JsonObject, { ...earlier, storage: true } as JsonObject);
}

export const storingIn = (versions: readonly CrdVersion[], name: string): CrdVersion[] =>
  versions.map((version) => ({ ...version, storage: version.name === name }));

/** Returns the versions as they were before the move. */
export function versionsBefore({ versions }: CrdSpec, { from, to, restore }: Omit<StorageMove, 'by'>): CrdVersion[] {
  const restored = versions.flatMap((version) => {
    if (version.name !== to) return [version];
    return restore ? [withMergePatch(version as JsonObject, restore) as CrdVersion] : [];
  });
  return storingIn(restored, from);
}

/**
 * Returns the time, on the API server's clock, after which the storage version has not moved, or undefined if
 * managedFields do not tell. A second is added, because their times are rounded down to whole seconds.
 */
export function storageUnchangedSince({ managedFields = [] }: CrdMetadata): number | undefined {
  const times = managedFields
    .filter((owner) => owns(owner, 'spec', 'versions'))
    .map(({ time = '' }) => Date.parse(time));
  const latest = Math.max(...times);
  return Number.isFinite(latest) ? latest + 1000 : undefined;
}
