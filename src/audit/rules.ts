import type { Audited, AuditedChart, AuditedCrd, AuditGap } from './audited.ts';
import { describeGap } from '../report/audit-gaps.ts';
import { lackingOf, listOf, MOST_CRDS, MOST_NAMES } from '../report/wording.ts';

/** The kinds of finding, the gravest first. */
export const KINDS = {
  unprotected: 'an uninstall would delete the CRD with all its objects',
  outdated: 'the CRD lacks fields or versions that the deployed chart has',
  missing: 'the chart has the CRD, and the cluster does not',
  shared: 'several releases ship the CRD',
  'old-version': 'objects may still be stored in an old version',
  'not-compared': 'a check could not run',
} as const;

export interface Finding {
  readonly kind: keyof typeof KINDS;
  readonly crd: string | null;
  readonly problem: string;
  /** What is left to say beside the kind, the releases and the CRD. */
  readonly brief: string;
  readonly remedy: string;
  /** The remedy is a command that ends in the CRD's name, and takes several. */
  readonly takesCrd?: boolean;
}

export interface ReleaseFindings {
  readonly release: string;
  readonly findings: readonly Finding[];
}

interface Subject {
  readonly release: string;
  readonly chart: AuditedChart;
  readonly crd: AuditedCrd;
  /** The other releases that ship this CRD to the same cluster. */
  readonly others: readonly { readonly release: string; readonly crd: AuditedCrd }[];
  /** The releases whose CRDs are all known. */
  readonly complete: ReadonlySet<string>;
}

type Check = (subject: Subject) => Omit<Finding, 'crd'> | undefined;

function catchUp({ release, chart, crd }: Subject): string {
  const [namespace, name] = release.split('/');
  const owner = crd.planned?.owner;
  if (!chart.deployed && !crd.live) return 'The release is not installed. See why with: flux get helmreleases -A';
  if (owner?.kind === 'other') return `Upgrade it through ${owner.description}, which manages it`;
  if (crd.templated)
    return `Have Helm apply it: flux reconcile helmrelease ${name ?? ''} -n ${namespace ?? ''} --force`;
  if (chart.guarded) return `See what the sidecar would do, and why: flux-crds plan --release ${release}`;
  return 'Install flux-crds with kustomize/releases, and set the annotation crds.policy: CreateReplace';
}

const unprotected: Check = ({ crd: { endangered } }) =>
  endangered === undefined
    ? undefined
    : {
        kind: 'unprotected',
        problem: `An uninstall would delete this templated CRD with all its objects, such as ${endangered}`,
        brief: `such as ${endangered}`,
        remedy: "Set the chart's own value that keeps CRDs, or set crds.policy and add kustomize/keep-crds",
      };

const outdated: Check = (subject) => {
  const { chart, crd } = subject;
  const { planned } = crd;
  const lacking = planned
    ? lackingOf({ ...planned, changes: planned.changes.filter(({ kind }) => kind === 'added') })
    : [];
  if (lacking.length === 0) return undefined;
  return {
    kind: 'outdated',
    problem: `The CRD is behind chart ${chart.name} ${chart.version}, and lacks ${listOf(lacking, MOST_NAMES)}`,
    brief: `lacks ${listOf(lacking, 1, ' ')}`,
    remedy: catchUp(subject),
  };
};

const missing: Check = (subject) => {
  const { chart, crd } = subject;
  if (crd.planned?.exists !== false) return undefined;
  const problem = `Chart ${chart.name} ${chart.version} has this CRD, and the cluster does not`;
  return { kind: 'missing', problem, brief: '', remedy: catchUp(subject) };
};

const shared: Check = ({ release, crd, others, complete }) => {
  const names = others.map((other) => other.release);
  // Of a release that could not be read, the CRD's labels still tell.
  const { origin = release } = crd.live ?? {};
  const unread = crd.planned?.owner.kind === 'other' && ![release, ...names].includes(origin) && !complete.has(origin);
  if (unread) names.push(origin);
  if (names.length === 0) return undefined;
  const templated = [crd, ...others.map((other) => other.crd)].some((copy) => copy.templated);
  return {
    kind: 'shared',
    problem: `The CRD is also shipped by HelmRelease ${listOf(names, MOST_CRDS)}`,
    brief: `shipped by ${listOf([release, ...names].sort(), 4)}`,
    remedy: `Leave it to one release: switch it off in the others' values${templated ? '' : ', or name it in their crds.exclude'}`,
  };
};

const oldVersion: Check = ({ crd: { live } }) => {
  const old = live?.storedVersions.filter((version) => version !== live.storage).join(', ');
  if (!live || !old) return undefined;
  return {
    kind: 'old-version',
    problem: `status.storedVersions lists ${old} beside the storage version ${live.storage}, so no chart can drop ${old}`,
    brief: `${old} beside ${live.storage}`,
    remedy: 'Set crds.migrate: "true" before a chart drops the version, or migrate now: flux-crds migrate',
    takesCrd: true,
  };
};

const CHECKS = [unprotected, outdated, missing, shared, oldVersion];

function notCompared(gap: AuditGap): Finding {
  const [cause, remedy] = describeGap(gap);
  return { kind: 'not-compared', crd: gap.crd ?? null, problem: `Not compared: ${cause}`, brief: cause, remedy };
}

/** Two kubeconfigs may name one cluster differently. */
const placeOf = ({ cluster }: AuditedChart, { name, live }: AuditedCrd): string => live?.uid ?? `${cluster} ${name}`;

export function findingsOf(audited: readonly Audited[]): ReleaseFindings[] {
  const copies = audited.flatMap(({ release, chart }) => chart?.crds.map((crd) => ({ release, chart, crd })) ?? []);
  const shippers = Map.groupBy(copies, ({ chart, crd }) => placeOf(chart, crd));
  const complete = new Set(audited.filter(({ gaps }) => gaps.length === 0).map(({ release }) => release));
  return audited.map(({ release, chart, gaps }) => {
    const found = chart?.crds.flatMap((crd) => {
      const others = shippers.get(placeOf(chart, crd))?.filter((other) => other.release !== release) ?? [];
      const findings = CHECKS.flatMap((check) => check({ release, chart, crd, others, complete }) ?? []);
      return findings.map((finding) => ({ ...finding, crd: crd.name }));
    });
    return { release, findings: [...(found ?? []), ...gaps.map(notCompared)] };
  });
}
