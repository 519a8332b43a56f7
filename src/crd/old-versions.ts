// Finds the versions of a live CRD that its objects should leave, although the CRD goes on listing them.
import { diffSchemas, mayLoseData } from './diff.ts';
import { rootSchema } from './schema.ts';
import { digestOfVersions, reversibleMove } from './storage-move.ts';
import type { LiveCrd } from './types.ts';
import { compareVersionAge, hasWebhook, nearestServed, storageOf, storedVersionsOf, versionOf } from './versions.ts';

/**
 * The digest of the CRD's versions at the last pass over its objects' managedFields. A client that still writes in an
 * old version puts its entry back, and this annotation keeps the sidecar from renaming it again until the versions
 * change.
 */
export const MANAGED_FIELDS_ANNOTATION = 'flux-crds/managed-fields';

export interface OldVersions {
  readonly storage: string;
  /** The other versions that objects may be stored in. */
  readonly stored: readonly string[];
  /** Absent if managedFields have had their pass since the versions last changed. */
  readonly managedFields?: {
    /** All versions that the CRD lists. An entry that names any other is out of date. */
    readonly listed: readonly string[];
    /** The old versions whose schema differs from the storage version's, so that a server-side apply can fail. */
    readonly differing: readonly string[];
  };
}

/** Tells whether a version is behind the storage version. Clients of a newer, served version are not out of date. */
export function isOldVersion(live: LiveCrd, name: string, storage: string): boolean {
  if (name === storage) return false;
  return (
    storedVersionsOf(live).includes(name) || !versionOf(live.spec, name)?.served || compareVersionAge(name, storage) < 0
  );
}

function differingVersions(live: LiveCrd, storage: string): string[] {
  const { spec } = live;
  const current = versionOf(spec, storage);
  return spec.versions.flatMap((old) => {
    if (!current || !isOldVersion(live, old.name, storage)) return [];
    const changes = diffSchemas(old.name, rootSchema(spec, old), rootSchema(spec, current));
    // A renamed entry keeps its paths, so its manager would lose the fields that a webhook moves to other paths.
    const movesFields = hasWebhook(spec) && changes.some(mayLoseData);
    return changes.length > 0 && !movesFields ? [old.name] : [];
  });
}

/** Finds none if the objects cannot be reached, or while another migration has moved the storage version. */
export function oldVersionsOf(live: LiveCrd): OldVersions {
  const { metadata, spec, status } = live;
  const storage = storageOf(spec);
  if (!nearestServed(spec) || reversibleMove(live)) return { storage, stored: [] };
  const stored = status?.storedVersions?.filter((name) => name !== storage) ?? [];
  if (metadata.annotations?.[MANAGED_FIELDS_ANNOTATION] === digestOfVersions(spec)) return { storage, stored };
  const listed = spec.versions.map(({ name }) => name);
  return { storage, stored, managedFields: { listed, differing: differingVersions(live, storage) } };
}
