// Guesses which release a chart is the next version of, from the marks on the chart's live CRDs and from the cluster's
// HelmReleases.
import { posix } from 'node:path';
import { helmReleaseOf, stampOf } from '../crd/marks.ts';
import type { Marks } from '../crd/types.ts';
import { historyOf } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { bareRelease, matchesName, matchesNamespace, type ReleaseSelector } from './release-file.ts';
import { describeClaim } from '../inventory/claims.ts';
import { ownershipOf } from '../inventory/ownership.ts';

/** One of the chart's CRDs, with the labels and annotations that it has in the cluster. */
export interface MarkedCrd {
  readonly marks: Marks;
  /** The labels and annotations of the chart's copy. */
  readonly shipped?: Marks;
  /** The chart has this CRD in templates/. */
  readonly templated: boolean;
}

export interface Candidate {
  readonly release: HelmRelease;
  /** The CRDs that name this release as their owner. */
  readonly crds: readonly MarkedCrd[];
}

/** Lists the HelmReleases and the plain Helm releases that the CRDs name, as far as the marks describe them. */
export function ownersOf(crds: readonly MarkedCrd[]): (Candidate & { readonly isFlux: boolean })[] {
  const owners = new Map<string, Candidate & { readonly isFlux: boolean }>();
  for (const crd of crds) {
    // Only a release can be the one that is sought, so the claims of Kustomizations and their like are passed over.
    const { owner } = ownershipOf({ live: crd.marks, shipped: crd.shipped }, ({ kind }) =>
      kind === 'HelmRelease' || kind === 'Helm' ? 'owns' : 'gone',
    );
    if (!owner || owner.kind === 'other') continue;
    const helm = helmReleaseOf(crd.marks);
    const key = describeClaim(owner);
    const known = owners.get(key);
    const spec = helm ? { releaseName: helm.name, targetNamespace: helm.namespace } : known?.release.spec;
    const release = bareRelease(owner.namespace, owner.name, spec);
    owners.set(key, { release, isFlux: owner.kind === 'HelmRelease', crds: [...(known?.crds ?? []), crd] });
  }
  return [...owners.values()];
}

/** Tells whether the release runs this chart. Returns undefined if nothing shows which chart it runs. */
function runsChart({ release, crds }: Candidate, chart: string): boolean | undefined {
  const path = release.spec.chart?.spec.chart ?? release.spec.chart?.spec.url;
  const names = [
    historyOf(release)[0]?.chartName,
    path && posix.basename(path),
    ...crds.map(({ marks }) => stampOf(marks)?.chart),
  ].filter(Boolean);
  if (names.length > 0) return names.includes(chart);
  // The label `helm.sh/chart` may name a subchart, so a different name in it proves nothing.
  if (crds.some(({ marks }) => marks.labels?.['helm.sh/chart']?.replace(/-v?\d+\.\d.*/, '') === chart)) return true;
  // Helm marks a CRD from templates/, and none from crds/. If no CRD is marked accordingly, the chart is another.
  return crds.some(({ marks, templated }) => templated === (helmReleaseOf(marks) !== undefined)) ? undefined : false;
}

/**
 * Chooses the release with the selected name, and prefers one in `defaultNamespace`. Without a name, the choice is the
 * release that runs the chart and owns most of its CRDs.
 */
export function likelyRelease(
  candidates: readonly Candidate[],
  { name, namespace, chart = '' }: ReleaseSelector,
  defaultNamespace: string,
): HelmRelease | undefined {
  const isNamedInDefaultNamespace = ({ release }: Candidate): boolean =>
    name !== undefined && matchesNamespace(release, defaultNamespace);
  const ownsCrds = ({ crds }: Candidate): boolean => crds.length > 0;
  const isKnownToRunChart = (candidate: Candidate): boolean => runsChart(candidate, chart) === true;
  const likeliestFirst = (a: Candidate, b: Candidate): number =>
    [isNamedInDefaultNamespace, ownsCrds, isKnownToRunChart]
      .map((test) => Number(test(b)) - Number(test(a)))
      .find(Boolean) ?? b.crds.length - a.crds.length;
  return candidates
    .filter(({ release }) => matchesName(release, name) && matchesNamespace(release, namespace))
    .filter((candidate) => isNamedInDefaultNamespace(candidate) || runsChart(candidate, chart) !== false)
    .sort(likeliestFirst)[0]?.release;
}
