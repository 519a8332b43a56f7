import { posix } from 'node:path';
import { helmReleaseOf, originOf, stampOf } from '../../crd/marks.ts';
import type { Marks } from '../../crd/types.ts';
import { historyOf } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { keyOf } from '../../kube/objects.ts';
import { isIn, isNamed, type Wanted } from '../release-file.ts';

// Which release a chart is the next version of, where no flag says so.

/** One of the chart's CRDs, as the cluster has it. */
export interface LiveCrd {
  readonly marks: Marks;
  /** In the chart. */
  readonly templated: boolean;
}

export interface Candidate {
  readonly release: HelmRelease;
  /** Those that name it as their owner. */
  readonly crds: readonly LiveCrd[];
}

/** A release of which only the names are known. */
export function bareRelease(namespace: string, name: string, spec: HelmRelease['spec'] = {}): HelmRelease {
  return { apiVersion: '', metadata: { name, namespace, uid: '', resourceVersion: '' }, spec };
}

/** The HelmReleases and the plain Helm releases that the CRDs name, as far as their marks describe them. */
export function ownersOf(crds: readonly LiveCrd[]): (Candidate & { readonly isFlux: boolean })[] {
  const owners = new Map<string, Candidate & { readonly isFlux: boolean }>();
  for (const crd of crds) {
    const [origin, helm] = [originOf(crd.marks), helmReleaseOf(crd.marks)];
    const owner = origin ?? helm;
    if (!owner) continue;
    const key = `${origin ? 'flux' : 'helm'} ${keyOf(owner)}`;
    const known = owners.get(key);
    const spec = helm ? { releaseName: helm.name, targetNamespace: helm.namespace } : known?.release.spec;
    const release = bareRelease(owner.namespace, owner.name, spec);
    owners.set(key, { release, isFlux: origin !== undefined, crds: [...(known?.crds ?? []), crd] });
  }
  return [...owners.values()];
}

/** Undefined if nothing tells which chart the release runs. */
function runs({ release, crds }: Candidate, chart: string): boolean | undefined {
  const path = release.spec.chart?.spec.chart;
  const names = [
    historyOf(release)[0]?.chartName,
    path && posix.basename(path),
    ...crds.map(({ marks }) => stampOf(marks)?.chart),
  ].filter(Boolean);
  if (names.length > 0) return names.includes(chart);
  // This label may name a subchart, so it speaks only in favour.
  if (crds.some(({ marks }) => marks.labels?.['helm.sh/chart']?.replace(/-v?\d+\.\d.*/, '') === chart)) return true;
  // Helm marks a CRD from templates/, and none from crds/.
  return crds.some(({ marks, templated }) => templated === (helmReleaseOf(marks) !== undefined)) ? undefined : false;
}

/**
 * The release of that name, from the namespace `home` if there are several. Without a name, the one that runs the chart
 * and owns most of its CRDs.
 */
export function likelyRelease(
  candidates: readonly Candidate[],
  { name, namespace, chart = '' }: Wanted,
  home: string,
): HelmRelease | undefined {
  const isHome = ({ release }: Candidate): number => Number(name !== undefined && isIn(release, home));
  const owns = ({ crds }: Candidate): number => Math.sign(crds.length);
  const isSure = (candidate: Candidate): number => Number(runs(candidate, chart) === true);
  return candidates
    .filter(({ release }) => isNamed(release, name) && isIn(release, namespace))
    .filter((candidate) => (name !== undefined && isHome(candidate)) || runs(candidate, chart) !== false)
    .sort(
      (a, b) => isHome(b) - isHome(a) || owns(b) - owns(a) || isSure(b) - isSure(a) || b.crds.length - a.crds.length,
    )[0]?.release;
}
