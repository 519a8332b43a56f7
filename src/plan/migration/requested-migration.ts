// Plans the migration for `flux-crds migrate`. That command has no chart to go by, so the live CRD must tell which
// versions are the old ones.
import { FIELD_MANAGER } from '../../crd/field-owners.ts';
import { isOldVersion } from '../../crd/old-versions.ts';
import type { LiveCrd } from '../../crd/types.ts';
import { compareVersionAge, servedVersions, storageOf, storedVersionsOf, versionOf } from '../../crd/versions.ts';
import { InputError } from '../../errors.ts';
import type { HoldCause } from '../../flux/state-annotation.ts';
import type { ManagedFields } from '../facts.ts';
import type { Migration } from '../verdict.ts';

interface MigrationRequest {
  /** The version that the user has named, if any. */
  readonly to: string | undefined;
  /** Why the sidecar holds the CRD's HelmRelease. The list is empty if the release is not held. */
  readonly holdCauses: readonly HoldCause[];
}

export const newestServed = ({ spec }: LiveCrd): string | undefined =>
  servedVersions(spec).sort(compareVersionAge).at(-1);

/** Whether the cause is a chart that drops this CRD's storage version. */
const dropsStorageVersion = ({ kind, version, crds }: HoldCause, { metadata, spec }: LiveCrd): boolean =>
  kind === 'stored-version' && version === storageOf(spec) && crds.includes(metadata.name);

/** A chart that drops a version is likeliest to keep the most stable of the others, and of those the newest. */
function likeliestSuccessor({ spec }: LiveCrd): string | undefined {
  const stability = (name: string): number => (name.includes('alpha') ? 0 : name.includes('beta') ? 1 : 2);
  return servedVersions(spec)
    .filter((name) => compareVersionAge(name, storageOf(spec)) > 0)
    .sort((a, b) => stability(a) - stability(b) || compareVersionAge(a, b))
    .at(-1);
}

function targetOf(live: LiveCrd, { to, holdCauses }: MigrationRequest): string {
  const { spec, metadata } = live;
  if (to !== undefined && !versionOf(spec, to)?.served)
    throw new InputError(`${metadata.name} does not serve ${to}; it serves ${servedVersions(spec).join(', ')}`);
  const mustLeaveStorage = holdCauses.some((cause) => dropsStorageVersion(cause, live));
  return to ?? (mustLeaveStorage ? likeliestSuccessor(live) : undefined) ?? storageOf(spec);
}

/** Returns undefined if no object needs to be migrated. */
export function requestedMigration(
  live: LiveCrd,
  usage: Pick<ManagedFields, 'count' | 'named'>,
  request: MigrationRequest,
): Migration | undefined {
  const to = targetOf(live, request);
  const stored = storedVersionsOf(live).filter((name) => name !== to);
  const named = usage.named.filter(({ version }) => isOldVersion(live, version, to));
  const from = [...new Set([...stored, ...named.map(({ version }) => version)])].sort(compareVersionAge);
  if (from.length === 0) return undefined;
  return {
    crd: live.metadata.name,
    uid: live.metadata.uid,
    generation: live.metadata.generation,
    objects: stored.length > 0 ? usage.count : Math.max(...named.map(({ count }) => count)),
    from,
    storage: stored.length > 0 ? { to, by: 'command', manager: FIELD_MANAGER } : undefined,
    clearFromManagedFields: from,
    writesObjects: true,
    lossAccepted: false,
  };
}
