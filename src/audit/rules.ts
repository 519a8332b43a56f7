// Finds the faults of a cluster, and files each under a HelmRelease, or else under its CRD alone.
import { describeClaim } from '../inventory/claims.ts';
import { keyOf } from '../kube/objects.ts';
import type { AuditedCluster, AuditedCrd, AuditedRelease } from './audited.ts';
import { notCompared, type Finding } from './findings.ts';
import { byUid, findingsOfReleases, objectAtRisk } from './release-rules.ts';

/** Lists the releases that may ship more CRDs than are known, because a part of them could not be read. */
export const unreadReleasesIn = (releases: readonly AuditedRelease[]): string[] =>
  releases.filter(({ gaps }) => gaps.some(({ crd }) => !crd)).map(({ release }) => release);

/** Lists the faults of one live CRD and its objects, whoever ships it. */
function* findingsOfCrd(live: AuditedCrd, unreadReleases: readonly string[]): Generator<Finding> {
  const { crd, shippers, formerOwner } = live;
  const about = { crd: crd.name, live };
  if (live.unreadable) yield { ...about, kind: 'unreadable' };
  if (crd.isStuckInDeletion) yield { ...about, kind: 'terminating' };

  const applier = shippers.find(({ via, deletes }) => via === 'manifest' && deletes)?.deployer;
  const object = applier && objectAtRisk(describeClaim(applier), live);
  // `flux bootstrap` puts Flux's own CRDs under a Kustomization that prunes, in every cluster.
  if (object && !crd.group.endsWith('.toolkit.fluxcd.io')) yield { ...about, kind: 'unprotected', object, applier };

  if (live.violations.length > 0) yield { ...about, kind: 'invalid' };
  if (formerOwner && !crd.isStuckInDeletion) yield { ...about, kind: 'orphaned', formerOwner, unreadReleases };
  if (crd.stored.some((version) => version !== crd.storage)) yield { ...about, kind: 'old-version' };
  yield* live.gaps.map(notCompared);
}

/** A CRD belongs to the HelmReleases that ship it or own it. */
function releasesOf({ shippers, owner }: AuditedCrd): string[] {
  const claims = [...shippers.map(({ deployer }) => deployer), owner];
  return [...new Set(claims.flatMap((claim) => (claim?.kind === 'HelmRelease' ? [keyOf(claim)] : [])))];
}

const isAboutApplier = (finding: Finding): boolean =>
  finding.kind === 'unprotected' || (finding.kind === 'not-compared' && finding.gap.cause === 'owner');

export function findingsOf({ releases, otherReleases, crds, failedApplies, gaps }: AuditedCluster): Finding[] {
  const reported = new Map(releases.map((release) => [release.release, release]));
  const local = [...releases, ...otherReleases].filter(({ helmRelease }) => !helmRelease.spec.kubeConfig);
  const unreadReleases = unreadReleasesIn(local);

  const ofCrds = crds.flatMap((crd) => {
    const belongsTo = releasesOf(crd).flatMap((key) => reported.get(key) ?? []);
    return [...findingsOfCrd(crd, unreadReleases)].flatMap((finding) =>
      belongsTo.length === 0 || isAboutApplier(finding)
        ? finding
        : belongsTo.map((release) => ({ ...finding, release })),
    );
  });
  const ofFailures = failedApplies.flatMap((failure): Finding[] => {
    const release = failure.deployer.kind === 'HelmRelease' ? reported.get(keyOf(failure.deployer)) : undefined;
    // The finding `locked` says the same, and has the only remedy that works.
    const isLocked = release?.unserved?.some(({ kind }) => kind === failure.kind);
    return isLocked ? [] : [{ kind: 'failing', crd: failure.crd, release, failure }];
  });
  const rankOf = ({ kind }: Finding): number => Number(kind === 'not-compared');
  return [
    ...findingsOfReleases(releases, otherReleases, byUid(crds)),
    ...ofCrds,
    ...ofFailures,
    ...gaps.map(notCompared),
  ].sort((a, b) => rankOf(a) - rankOf(b) || (a.crd ?? '').localeCompare(b.crd ?? '', 'en'));
}
