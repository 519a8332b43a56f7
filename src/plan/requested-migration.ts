import { FIELD_MANAGER } from '../crd/field-owners.ts';
import type { LiveCrd } from '../crd/types.ts';
import { byAge, servedVersions, storageOf, versionOf } from '../crd/versions.ts';
import { InputError } from '../errors.ts';
import type { Usage } from './facts.ts';
import type { Migration } from './verdict.ts';

// `flux-crds migrate` has no chart to go by, so the live CRD must tell which versions are the old ones.

export interface Request {
  readonly to: string | undefined;
  /** The HelmRelease that owns the CRD is held, so its next chart may lack the present storage version. */
  readonly isHeld: boolean;
}

export const newestServed = ({ spec }: LiveCrd): string | undefined => servedVersions(spec).sort(byAge).at(-1);

function targetOf(live: LiveCrd, { to, isHeld }: Request): string {
  const { spec, status, metadata } = live;
  if (to !== undefined && !versionOf(spec, to)?.served)
    throw new InputError(`${metadata.name} does not serve ${to}; it serves ${servedVersions(spec).join(', ')}`);
  const hasMoved = status?.storedVersions?.some((name) => name !== storageOf(spec));
  return to ?? (isHeld && !hasMoved ? newestServed(live) : undefined) ?? storageOf(spec);
}

/** Undefined if there is nothing to do. */
export function requestedMigration(
  live: LiveCrd,
  usage: Omit<Usage, 'users'>,
  request: Request,
): Migration | undefined {
  const to = targetOf(live, request);
  const stored = live.status?.storedVersions?.filter((name) => name !== to) ?? [];
  const named = usage.named.filter(
    ({ version }) =>
      version !== to && (stored.includes(version) || !versionOf(live.spec, version)?.served || byAge(version, to) < 0),
  );
  const from = [...new Set([...stored, ...named.map(({ version }) => version)])].sort(byAge);
  if (from.length === 0) return undefined;
  return {
    crd: live.metadata.name,
    generation: live.metadata.generation,
    objects: stored.length > 0 ? usage.count : Math.max(...named.map(({ count }) => count)),
    from,
    // Paths that the chart does not have would be drift, so a value that they would save refuses the migration.
    storage: stored.length > 0 ? { to, wide: false, manager: FIELD_MANAGER } : undefined,
    disown: from,
    writesObjects: true,
    forced: false,
  };
}
