// Decides what becomes of those who still use an API version that the chart stops serving. HelmReleases and
// Kustomizations are waited for if they can move to another version. Everyone else is named in a warning.
import { isAppliedAnyway, movesForward, type CrdUnderReview } from '../crd-under-review.ts';
import type { ClientUse, LeftBehind, Usage, VersionUser } from '../facts.ts';
import type { Intent } from '../intent.ts';
import type { Refusal } from '../verdict.ts';

export const usageOf = ({ usage }: CrdUnderReview): Usage | undefined =>
  usage && 'count' in usage ? usage : undefined;

/** The refusal for the users of one kind and one version. The users that the release may not read are only counted. */
function refusalFor(version: string, users: readonly VersionUser[], to: string | undefined): Refusal {
  const names = users.flatMap(({ name }) => name ?? []);
  const unnamed = users.length - names.length || undefined;
  if (users[0]?.kind === 'HelmRelease') return { kind: 'version-in-use', version, releases: names, unnamed };
  const haveDependencies = users.some(({ hasDependencies }) => hasDependencies);
  return { kind: 'version-in-git', version, to, kustomizations: names, unnamed, haveDependencies };
}

/** For each of these versions, one refusal for the HelmReleases that use it and one for the Kustomizations. */
export function refusalsForUsers(users: readonly VersionUser[], versions: readonly string[], to?: string): Refusal[] {
  return versions.flatMap((version) =>
    ['HelmRelease', 'Kustomization']
      .map((kind) => users.filter((user) => user.version === version && user.kind === kind))
      .flatMap((group) => (group.length > 0 ? refusalFor(version, group, to) : [])),
  );
}

/** A Kustomization that has moved in Git may be waiting for this release, so it counts only once Helm has succeeded. */
export function usersOf(crd: CrdUnderReview, versions: readonly string[], { isNarrowing = false } = {}): Refusal[] {
  const users = (usageOf(crd)?.users ?? []).filter(({ hasMovedInGit }) => isNarrowing || !hasMovedInGit);
  return refusalsForUsers(users, versions, crd.live?.diffToChart.retirement?.successor?.version);
}

/**
 * Whether the CRD served, before this upgrade, a version that the chart serves too. If not, the users can move only
 * after the upgrade, and a hold would never end.
 */
export const usersCanMove = ({ live, successorAdded }: CrdUnderReview): boolean =>
  live?.diffToChart.retirement?.successor?.isServed === true && !successorAdded;

/** The served versions that this chart takes away, now or when the CRD is narrowed. An adoption takes none away. */
export function versionsGoing(crd: CrdUnderReview, { lossAccepted }: Intent): readonly string[] {
  const followsChart = isAppliedAnyway(crd) || lossAccepted || movesForward(crd);
  return (followsChart && crd.live?.diffToChart.retirement?.unserved) || [];
}

/** The other clients of the CRD's objects. Undefined unless one of two facts has listed the objects. */
export function clientsOf({ usage, managedFields }: CrdUnderReview): readonly ClientUse[] | undefined {
  if (usage?.depth === 'all') return 'clients' in usage ? usage.clients : [];
  return managedFields && ('clients' in managedFields ? managedFields.clients : []);
}

/** `isNarrowing` means that Helm has succeeded, so that a version can stay served without holding the release. */
export function leftBehind(crd: CrdUnderReview, intent: Intent, isNarrowing: boolean): LeftBehind {
  if (crd.migration && 'running' in crd.migration && crd.migration.leftBehind) return crd.migration.leftBehind;
  const versions = versionsGoing(crd, intent);
  const awaitsUsers = !intent.lossAccepted && (isNarrowing || usersCanMove(crd));
  const stillWriting = [...(usageOf(crd)?.users ?? []), ...(clientsOf(crd) ?? [])];
  const isKeptInUse = (version: string): boolean =>
    crd.content?.retiring.includes(version) === true && stillWriting.some((user) => user.version === version);
  return {
    lacking: crd.live?.diffToChart.retirement?.lacking.filter(({ version }) => isKeptInUse(version)) ?? [],
    users: awaitsUsers ? [] : usersOf(crd, versions),
    clients: clientsOf(crd)?.filter(({ version }) => versions.includes(version)) ?? [],
    to: crd.live?.diffToChart.retirement?.successor?.version,
  };
}
