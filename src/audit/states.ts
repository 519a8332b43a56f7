// Gives each CRD the one state that `flux-crds status` shows for it.
import { once } from '../concurrency.ts';
import { keptFieldsOf } from '../crd/guard-marks.ts';
import { stampOf } from '../crd/marks.ts';
import { notedMove } from '../crd/storage-move.ts';
import { readConfig } from '../flux/annotations.ts';
import { annotationStateOf } from '../flux/state-annotation.ts';
import { crdsHeldBy } from '../inventory/holds.ts';
import { keyOf } from '../kube/objects.ts';
import type { AuditedCluster, AuditedCrd, AuditedRelease } from './audited.ts';
import type { FindingKind } from './findings.ts';
import { findingsOf, type FiledFinding } from './rules.ts';

export type CrdState = FindingKind | 'migrating' | 'narrowing' | 'ok';

/** The states, the worst first. A migration comes before `old-version`, which it is about to end. */
export const CRD_STATES: readonly CrdState[] = [
  ...(['held', 'unreadable', 'locked', 'terminating', 'failing', 'migrating', 'narrowing', 'unprotected'] as const),
  ...(['outdated', 'missing', 'invalid', 'not-rendered', 'shared', 'orphaned', 'old-version'] as const),
  ...(['unused-force', 'not-compared', 'ok'] as const),
];

/** What the sidecar, its guard or `flux-crds migrate` has begun with a CRD, and not yet finished. */
export type Transition =
  | { readonly state: 'migrating' }
  /** `retiring` has the versions that the chart no longer serves, and the CRD still does. */
  | { readonly state: 'narrowing'; readonly retiring: readonly string[]; readonly release: string }
  /** The guard has kept these fields, although the CRD's last writer left them out. */
  | { readonly state: 'narrowing'; readonly keptFields: readonly string[] };

export interface CrdStatus {
  readonly name: string;
  readonly state: CrdState;
  /** Absent if a chart has the CRD, and the cluster does not. */
  readonly live?: AuditedCrd;
  /** The HelmReleases whose charts have the CRD, or that own it. */
  readonly releases: readonly AuditedRelease[];
  readonly transition?: Transition;
  /** The worst finding comes first. */
  readonly findings: readonly FiledFinding[];
}

function transitionOf({ crd }: AuditedCrd, owner: AuditedRelease | undefined): Transition | undefined {
  if (notedMove(crd.metadata)) return { state: 'migrating' };
  const keptFields = keptFieldsOf(crd.metadata);
  if (keptFields.length > 0) return { state: 'narrowing', keptFields };
  if (!owner || readConfig(owner.helmRelease).policy !== 'CreateReplace') return undefined;
  // The sidecar's note stays until the chart has dropped the old versions, which may be long after the objects have moved.
  const isNotedAsMigrating = annotationStateOf(owner.helmRelease).migrating.some((noted) => noted.crd === crd.name);
  if (isNotedAsMigrating && crd.stored.length > 1) return { state: 'migrating' };
  const [, ...suffixes] = stampOf(crd.metadata)?.digest.split('+') ?? [];
  const retiring = suffixes.filter((suffix) => suffix !== 'wide');
  return suffixes.length > 0 ? { state: 'narrowing', retiring, release: owner.release } : undefined;
}

const ownerKeyOf = ({ owner }: AuditedCrd): string | undefined =>
  owner?.kind === 'HelmRelease' ? keyOf(owner) : undefined;

/** Lists the CRDs whose state a finding bears on. `ofRelease` has the CRDs of the release that it is filed under. */
function crdsAffectedBy({ finding }: FiledFinding, ofRelease: readonly string[] = []): readonly string[] {
  if (finding.crd !== null) return [finding.crd];
  if (finding.kind === 'failing') return [];
  return finding.kind === 'held' ? crdsHeldBy(finding.hold, ofRelease) : ofRelease;
}

/** Groups the items by the CRDs that each bears on. */
function byCrd<T>(items: readonly T[], crdsOf: (item: T) => readonly string[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) for (const name of crdsOf(item)) once(groups, name, () => []).push(item);
  return groups;
}

const rankOf = (state: CrdState): number => CRD_STATES.indexOf(state);

/** Returns the status of each CRD that the cluster has or lacks, with those that need attention first. */
export function statusesOf(cluster: AuditedCluster): CrdStatus[] {
  const owned = Map.groupBy(cluster.crds, ownerKeyOf);
  const namesByRelease = new Map(
    cluster.releases.map((release) => {
      const crds = [...(release.chart?.crds ?? []), ...(owned.get(release.release) ?? []).map(({ crd }) => crd)];
      return [release, [...new Set(crds.map(({ name }) => name))]];
    }),
  );
  const releasesByCrd = byCrd(cluster.releases, (release) => namesByRelease.get(release) ?? []);
  const filed = findingsOf(cluster).sort((a, b) => rankOf(a.finding.kind) - rankOf(b.finding.kind));
  const findingsByCrd = byCrd(filed, (found) =>
    crdsAffectedBy(found, found.release && namesByRelease.get(found.release)),
  );

  const statusOf = (name: string, live?: AuditedCrd): CrdStatus => {
    const releases = releasesByCrd.get(name) ?? [];
    const findings = findingsByCrd.get(name) ?? [];
    const owner = live && releases.find(({ release }) => release === ownerKeyOf(live));
    const transition = live && transitionOf(live, owner);
    const states = [findings[0]?.finding.kind, transition?.state];
    const state = CRD_STATES.find((candidate) => states.some((other) => other === candidate)) ?? 'ok';
    return { name, state, live, releases, transition, findings };
  };
  const missing = new Set(filed.flatMap(({ finding }) => (finding.kind === 'missing' ? (finding.crd ?? []) : [])));
  return [
    ...cluster.crds.map((live) => statusOf(live.crd.name, live)),
    ...[...missing].map((name) => statusOf(name)),
  ].sort((a, b) => rankOf(a.state) - rankOf(b.state) || a.name.localeCompare(b.name, 'en'));
}
