// Runs the rules over a cluster, and files each finding under a HelmRelease, or else under its CRD.
import { keyOf } from '../kube/objects.ts';
import type { AuditedCluster, AuditedCrd, AuditedRelease } from './audited.ts';
import { findingsOfCrd } from './crd-rules.ts';
import { notCompared, type AuditFinding } from './findings.ts';
import { releaseRules } from './release-rules.ts';

/** A finding with the release that it is filed under, or with its CRD, or with both. */
export interface FiledFinding {
  readonly finding: AuditFinding;
  readonly release?: AuditedRelease;
  readonly crd?: AuditedCrd;
}

/** Lists the releases that may ship more CRDs than are known, because a part of them could not be read. */
export const unreadReleasesIn = (releases: readonly AuditedRelease[]): string[] =>
  releases.filter(({ gaps }) => gaps.some(({ crd }) => !crd)).map(({ release }) => release);

/** A CRD belongs to the HelmReleases that ship it or own it. */
function releasesOf({ shippers, owner }: AuditedCrd): string[] {
  const claims = [...shippers.map(({ deployer }) => deployer), owner];
  return [...new Set(claims.flatMap((claim) => (claim?.kind === 'HelmRelease' ? [keyOf(claim)] : [])))];
}

const isAboutApplier = (finding: AuditFinding): boolean =>
  finding.kind === 'unprotected' || (finding.kind === 'not-compared' && finding.gap.cause === 'owner');

export function findingsOf({ releases, otherReleases, crds, failedApplies, gaps }: AuditedCluster): FiledFinding[] {
  const all = [...releases, ...otherReleases];
  const findingsOfRelease = releaseRules(all, new Map(crds.map((audited) => [audited.crd.metadata.uid, audited])));
  const reported = new Map(releases.map((release) => [release.release, release]));
  const unreadReleases = unreadReleasesIn(all.filter(({ helmRelease }) => !helmRelease.spec.kubeConfig));

  const ofCrds = crds.flatMap((crd) => {
    const belongsTo = releasesOf(crd).flatMap((key) => reported.get(key) ?? []);
    return findingsOfCrd(crd, unreadReleases).flatMap((finding): FiledFinding[] =>
      belongsTo.length === 0 || isAboutApplier(finding)
        ? [{ finding, crd }]
        : belongsTo.map((release) => ({ finding, release, crd })),
    );
  });
  const ofFailures = failedApplies.flatMap((failure): FiledFinding[] => {
    const release = failure.deployer.kind === 'HelmRelease' ? reported.get(keyOf(failure.deployer)) : undefined;
    // The finding `locked` says the same, and has the only remedy that works.
    const isLocked = release?.unserved?.some(({ kind }) => kind === failure.kind);
    return isLocked ? [] : [{ finding: { kind: 'failing', crd: failure.crd, failure }, release }];
  });
  const filed = [
    ...releases.flatMap((release) => findingsOfRelease(release).map((finding) => ({ finding, release }))),
    ...ofCrds,
    ...ofFailures,
    ...gaps.map((gap) => ({ finding: notCompared(gap) })),
  ];
  const rankOf = ({ finding }: FiledFinding): number => Number(finding.kind === 'not-compared');
  const crdOf = ({ finding }: FiledFinding): string => finding.crd ?? '';
  return filed.sort((a, b) => rankOf(a) - rankOf(b) || crdOf(a).localeCompare(crdOf(b), 'en'));
}
