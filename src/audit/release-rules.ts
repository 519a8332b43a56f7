// The rules that look at one HelmRelease, and at its copy of each CRD.
import { stampOf } from '../crd/marks.ts';
import { baseVersion, readConfig } from '../flux/annotations.ts';
import { helmNamesOf, historyOf, isReady } from '../flux/release.ts';
import { describeClaim } from '../inventory/claims.ts';
import { holdOn } from '../inventory/holds.ts';
import { keyOf } from '../kube/objects.ts';
import type { AuditedCrd, AuditedRelease } from './audited.ts';
import { notCompared, type Copy, type Finding } from './findings.ts';

type CrdsByUid = ReadonlyMap<string, AuditedCrd>;

export const byUid = (crds: readonly AuditedCrd[]): CrdsByUid =>
  new Map(crds.map((live) => [live.crd.metadata.uid, live]));

/** Returns an object that goes with the CRD, and that `creator`, in the words of `describeClaim`, would not create again. */
export const objectAtRisk = (creator: string, { objects, isGuarded }: AuditedCrd): string | undefined =>
  isGuarded ? undefined : objects.groups.find(({ creators }) => !creators.includes(creator))?.objects[0];

/** A hook is left out, because Helm applies it without taking the CRD from anyone, and never deletes it. */
function copiesOf(release: AuditedRelease, crds: CrdsByUid): Copy[] {
  const { chart } = release;
  if (!chart) return [];
  return chart.crds
    .filter(({ via }) => via !== 'hook')
    .map((shipped) => ({ release, chart, shipped, live: crds.get(shipped.live?.metadata.uid ?? '') }));
}

/** Names the Helm release that an uninstall would remove, which is the latest revision's even after a rename. */
function helmReleaseIn({ helmRelease }: AuditedRelease): string {
  const [latest] = historyOf(helmRelease);
  const { helmName, helmNamespace } = helmNamesOf(helmRelease);
  return describeClaim({ kind: 'Helm', name: latest?.name ?? helmName, namespace: latest?.namespace ?? helmNamespace });
}

/** Lists the CRDs that an uninstall would delete along with objects that the release would not create again. */
export function unprotectedCrdsOf(release: AuditedRelease, crds: CrdsByUid): { crd: string; object: string }[] {
  const { exclusion } = readConfig(release.helmRelease);
  return copiesOf(release, crds).flatMap(({ shipped: { name, deletes }, live }) => {
    const object = deletes && live && !exclusion.match(name) && objectAtRisk(helmReleaseIn(release), live);
    return object ? [{ crd: name, object }] : [];
  });
}

/** Two kubeconfigs may name one cluster differently, so a CRD that exists is known by its uid. */
const identityOf = ({ chart, shipped }: Copy): string =>
  shipped.live?.metadata.uid ?? `${chart.cluster} ${shipped.name}`;

/** `copies` are all copies of this CRD, with this one among them. */
function* findingsOfCopy(copy: Copy, copies: readonly Copy[]): Generator<Finding> {
  const { release, shipped, live } = copy;
  const about = { ...copy, crd: shipped.name };
  const owner = live?.owner && describeClaim(live.owner);
  const isOwner = owner === `HelmRelease ${release.release}` || owner === helmReleaseIn(release);
  const otherOwner = isOwner ? undefined : owner;
  if (shipped.lacks?.length) yield { ...about, kind: 'outdated', otherOwner };
  if (shipped.lacks && !shipped.live) yield { ...about, kind: 'missing', otherOwner };

  const others = new Set(copies.map((other) => other.release.release));
  // An owner whose chart could not be read is still known from the CRD's labels.
  if (live?.owner?.kind === 'HelmRelease') others.add(keyOf(live.owner));
  others.delete(release.release);
  if (others.size > 0) yield { ...about, kind: 'shared', others: [...others], copies };
}

/** Without Helm's record, the managedFields of the release's objects can still show that it may be locked. */
function mayBeLocked({ release, recordGap }: AuditedRelease, crds: CrdsByUid): Finding[] {
  if (!recordGap) return [];
  const suspects = [...crds.values()].filter(({ crd, objects }) =>
    objects.groups.some(
      ({ creators, helmVersions }) =>
        helmVersions.some((version) => !crd.served.includes(version)) && creators.includes(`HelmRelease ${release}`),
    ),
  );
  return suspects.map(({ crd }) => notCompared({ ...recordGap, crd: crd.name }));
}

/** A `crds.force` is needed only until its chart version is deployed, and the CRDs have become the chart's. */
function unusedForce({ helmRelease, chart }: AuditedRelease): Finding[] {
  const { force } = readConfig(helmRelease);
  if (force === undefined || !chart) return [];
  const deployed = chart.deployed && isReady(helmRelease) ? chart.version : undefined;
  const wanted = chart.sourceVersion ?? deployed;
  if (wanted === undefined) return [];
  const isDeployed = deployed !== undefined && baseVersion(deployed) === force;
  const awaitsSidecar = chart.crds.some(
    ({ live, lacks = [] }) => lacks.length > 0 || (live && stampOf(live.metadata)?.digest.includes('+')),
  );
  const isNeeded = baseVersion(wanted) === force && (!isDeployed || awaitsSidecar);
  return isNeeded ? [] : [{ kind: 'unused-force', crd: null, version: force, isDeployed }];
}

/** The `otherReleases` get no findings, and count only as shippers of the same CRDs. */
export function* findingsOfReleases(
  releases: readonly AuditedRelease[],
  otherReleases: readonly AuditedRelease[],
  crds: CrdsByUid,
): Generator<Finding> {
  const allCopies = [...releases, ...otherReleases].flatMap((release) => copiesOf(release, crds));
  const copiesByCrd = Map.groupBy(allCopies, identityOf);
  for (const release of releases) {
    const hold = holdOn(release.helmRelease);
    if (hold) yield { kind: 'held', crd: null, release, hold };
    for (const unserved of release.unserved ?? [])
      yield { kind: 'locked', crd: unserved.crd?.name ?? null, release, unserved };
    for (const found of unprotectedCrdsOf(release, crds)) yield { kind: 'unprotected', release, ...found };
    for (const copy of copiesOf(release, crds)) yield* findingsOfCopy(copy, copiesByCrd.get(identityOf(copy)) ?? []);
    for (const objects of release.unrendered ?? []) yield { kind: 'not-rendered', crd: objects.crd, release, objects };
    for (const finding of [...unusedForce(release), ...mayBeLocked(release, crds), ...release.gaps.map(notCompared)])
      yield { ...finding, release };
  }
}
