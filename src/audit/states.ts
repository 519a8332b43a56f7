// Gives each CRD the one state that `flux-crds status` shows for it.
import { once } from '../concurrency.ts';
import { keptFieldsOf } from '../crd/guard-marks.ts';
import { stampOf } from '../crd/marks.ts';
import { notedMove } from '../crd/storage-move.ts';
import { readConfig } from '../flux/annotations.ts';
import { annotationStateOf } from '../flux/state-annotation.ts';
import { keyOf } from '../kube/objects.ts';
import type { AuditedCluster, AuditedCrd, AuditedRelease } from './audited.ts';
import type { Finding, FindingKind } from './findings.ts';
import { findingsOf } from './rules.ts';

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
  readonly transition?: Transition;
  /** The worst finding comes first. */
  readonly findings: readonly Finding[];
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

/** Lists the CRDs whose state a finding bears on. `owned` has the live CRDs of each HelmRelease. */
function crdsAffectedBy(finding: Finding, owned: ReadonlyMap<string | undefined, readonly AuditedCrd[]>): string[] {
  const { crd, release } = finding;
  if (crd !== null) return [crd];
  if (!release || finding.kind === 'failing') return [];
  const crds = [...(release.chart?.crds ?? []), ...(owned.get(release.release) ?? []).map((live) => live.crd)];
  const names = [...new Set(crds.map(({ name }) => name))];
  const held = finding.kind === 'held' ? names.filter((name) => finding.hold.crds.includes(name)) : [];
  // A hold that is about none of the release's CRDs stops them all.
  return held.length > 0 ? held : names;
}

const rankOf = (state: CrdState): number => CRD_STATES.indexOf(state);

/** Returns the status of each CRD that the cluster has or lacks, with those that need attention first. */
export function statusesOf(cluster: AuditedCluster): CrdStatus[] {
  const owned = Map.groupBy(cluster.crds, ownerKeyOf);
  const releases = new Map(cluster.releases.map((release) => [release.release, release]));
  const all = findingsOf(cluster).sort((a, b) => rankOf(a.kind) - rankOf(b.kind));
  const findingsByCrd = new Map<string, Finding[]>();
  for (const finding of all)
    for (const name of crdsAffectedBy(finding, owned)) once(findingsByCrd, name, () => []).push(finding);

  const statusOf = (name: string, live?: AuditedCrd): CrdStatus => {
    const findings = findingsByCrd.get(name) ?? [];
    const transition = live && transitionOf(live, releases.get(ownerKeyOf(live) ?? ''));
    const states = [findings[0]?.kind, transition?.state];
    const state = CRD_STATES.find((candidate) => states.some((other) => other === candidate)) ?? 'ok';
    return { name, state, live, transition, findings };
  };
  const missing = new Set(all.flatMap(({ kind, crd }) => (kind === 'missing' ? (crd ?? []) : [])));
  return [
    ...cluster.crds.map((live) => statusOf(live.crd.name, live)),
    ...[...missing].map((name) => statusOf(name)),
  ].sort((a, b) => rankOf(a.state) - rankOf(b.state) || a.name.localeCompare(b.name, 'en'));
}
