// The rules of `flux-crds audit`, one for each kind of finding. src/report/audit.ts has the words for what they find.
import type { PlannedChange } from '../plan/plan.ts';
import type { AuditedChart, AuditedCrd, AuditedRelease, AuditGap } from './audited.ts';

/** Who can bring a CRD up to the chart's copy. */
export type CatchUp =
  { readonly by: 'install' | 'helm' | 'sidecar' | 'nobody' } | { readonly by: 'other-owner'; readonly owner: string };

export type AuditFinding =
  | { readonly kind: 'unprotected'; readonly crd: string; readonly object: string }
  | {
      readonly kind: 'outdated';
      readonly crd: string;
      readonly lacks: readonly PlannedChange[];
      readonly catchUp: CatchUp;
    }
  | { readonly kind: 'missing'; readonly crd: string; readonly catchUp: CatchUp }
  | { readonly kind: 'shared'; readonly crd: string; readonly others: readonly string[]; readonly templated: boolean }
  | { readonly kind: 'old-version'; readonly crd: string; readonly old: readonly string[]; readonly storage: string }
  | { readonly kind: 'not-compared'; readonly gap: AuditGap };

export interface ReleaseFindings extends Pick<AuditedRelease, 'release' | 'chart'> {
  readonly findings: readonly AuditFinding[];
}

/** One release's copy of a CRD. */
interface ShippedCrd {
  readonly release: string;
  readonly chart: AuditedChart;
  readonly crd: AuditedCrd;
  /** The other releases that ship this CRD to the same cluster. */
  readonly others: readonly { readonly release: string; readonly crd: AuditedCrd }[];
  /** The releases whose CRDs are all known. */
  readonly fullyRead: ReadonlySet<string>;
}

type AuditRule = (shipped: ShippedCrd) => AuditFinding | undefined;

function catchUpOf({ chart, crd }: ShippedCrd): CatchUp {
  const owner = crd.planned?.owner;
  if (!chart.deployed && !crd.live) return { by: 'install' };
  if (owner?.kind === 'other') return { by: 'other-owner', owner: owner.description };
  if (crd.templated) return { by: 'helm' };
  return { by: chart.guarded ? 'sidecar' : 'nobody' };
}

const unprotected: AuditRule = ({ crd: { name, endangered } }) =>
  endangered === undefined ? undefined : { kind: 'unprotected', crd: name, object: endangered };

const outdated: AuditRule = (shipped) => {
  const lacks = shipped.crd.planned?.changes.filter(({ kind }) => kind === 'added') ?? [];
  return lacks.length > 0 ? { kind: 'outdated', crd: shipped.crd.name, lacks, catchUp: catchUpOf(shipped) } : undefined;
};

const missing: AuditRule = (shipped) =>
  shipped.crd.planned?.exists === false
    ? { kind: 'missing', crd: shipped.crd.name, catchUp: catchUpOf(shipped) }
    : undefined;

const shared: AuditRule = ({ release, crd, others, fullyRead }) => {
  const names = others.map((other) => other.release);
  // An owner whose chart could not be read is still known from the CRD's labels.
  const { origin = release } = crd.live ?? {};
  const isOriginUnread = ![release, ...names].includes(origin) && !fullyRead.has(origin);
  if (crd.planned?.owner.kind === 'other' && isOriginUnread) names.push(origin);
  const templated = crd.templated || others.some((other) => other.crd.templated);
  return names.length > 0 ? { kind: 'shared', crd: crd.name, others: names, templated } : undefined;
};

const oldVersion: AuditRule = ({ crd: { name, live } }) => {
  const old = live?.storedVersions.filter((version) => version !== live.storage) ?? [];
  return live && old.length > 0 ? { kind: 'old-version', crd: name, old, storage: live.storage } : undefined;
};

const RULES = [unprotected, outdated, missing, shared, oldVersion];

/** Two kubeconfigs may name one cluster differently, so a CRD that exists is known by its uid. */
const identityOf = ({ cluster }: AuditedChart, { name, live }: AuditedCrd): string => live?.uid ?? `${cluster} ${name}`;

export function findingsOf(audited: readonly AuditedRelease[]): ReleaseFindings[] {
  const copies = audited.flatMap(({ release, chart }) => chart?.crds.map((crd) => ({ release, chart, crd })) ?? []);
  const shippers = Map.groupBy(copies, ({ chart, crd }) => identityOf(chart, crd));
  const fullyRead = new Set(audited.filter(({ gaps }) => gaps.length === 0).map(({ release }) => release));
  return audited.map(({ release, chart, gaps }) => {
    const found = chart?.crds.flatMap((crd) => {
      const others = shippers.get(identityOf(chart, crd))?.filter((other) => other.release !== release) ?? [];
      return RULES.flatMap((rule) => rule({ release, chart, crd, others, fullyRead }) ?? []);
    });
    return {
      release,
      chart,
      findings: [...(found ?? []), ...gaps.map((gap) => ({ kind: 'not-compared', gap }) as const)],
    };
  });
}
