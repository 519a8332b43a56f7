import type { ChangeKind } from '../crd/diff.ts';
import type { ViolationCount } from '../crd/violation-counts.ts';
import type { LeftOut } from '../plan/facts.ts';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { isSkip } from '../plan/verdict.ts';
import { holdOf, type Outcome } from './outcome.ts';
import { counted, describeRefusal, describeSkip, describeValidity, listOf, risksOf } from './wording.ts';
import { EXIT } from '../cli/exit-codes.ts';
import { table } from '../cli/terminal.ts';

/** The JSON form of a plan. It is public API: fields may be added, and none is removed or renamed. */
export interface PlanView {
  readonly result: keyof typeof EXIT;
  readonly release: string | null;
  readonly chart: { readonly name: string; readonly version: string } | null;
  /** Why the gate would hold the release. */
  readonly held: string | null;
  /** Why helm-controller would not get as far as the gate. */
  readonly waiting: string | null;
  readonly crds: readonly CrdView[];
  readonly reports: readonly { readonly reason: string; readonly message: string }[];
}

interface CrdView {
  readonly name: string;
  readonly action: 'create' | 'upgrade' | 'unchanged' | 'skipped' | 'refused';
  readonly reason: string;
  readonly templated: boolean;
  readonly added: readonly string[];
  readonly removed: readonly string[];
  readonly risks: readonly string[];
  readonly atRisk: readonly { path: string; count: number; objects: readonly string[]; exemption: string | null }[];
  /** The stored objects that the change makes invalid. */
  readonly invalid: readonly ViolationCount[];
}

function actionOf(crd: PlannedCrd, { intent, kind }: Plan): Pick<CrdView, 'action' | 'reason'> {
  const { verdict, same, exists, retiring, pending, kept } = crd;
  if (kept.length > 0) return { action: 'refused', reason: listOf(kept.map(describeRefusal), 3, '; ') };
  if (isSkip(verdict, 'checked'))
    return { action: exists ? 'upgrade' : 'create', reason: describeSkip(crd, intent.policy) };
  const later = pending ? 'what it drops goes once the upgrade has succeeded' : '';
  switch (verdict.action) {
    case 'create':
    case 'upgrade': {
      const note =
        retiring.length > 0
          ? `${retiring.join(', ')} stays served until the upgrade has succeeded`
          : verdict.drift
            ? 'it has drifted'
            : later;
      return { action: verdict.action, reason: kind === 'steps' ? note : 'not while another change is refused' };
    }
    case 'migrate': {
      const { from, objects } = verdict.migration;
      return {
        action: 'upgrade',
        reason: `${from.join(', ')} goes${objects > 0 ? ` after a migration of ${counted(objects, 'object')}` : ' if it has no stored objects'}`,
      };
    }
    case 'relabel':
    case 'unchanged':
      return { action: pending || (crd.templated && crd.isWide) ? 'upgrade' : 'unchanged', reason: later };
    case 'skip':
      return verdict.why === 'policy' && same
        ? { action: 'unchanged', reason: '' }
        : { action: 'skipped', reason: describeSkip(crd, intent.policy) };
    case 'refuse':
      return { action: 'refused', reason: listOf(verdict.refusals.map(describeRefusal), 3, '; ') };
    case 'unchecked':
      return { action: 'refused', reason: `the check cannot run: ${verdict.failure}` };
  }
}

function viewOf(crd: PlannedCrd, plan: Plan): CrdView {
  const { name, templated, changes, verdict, validity } = crd;
  const paths = (...kinds: ChangeKind[]): string[] =>
    [...new Set(changes.filter(({ kind }) => kinds.includes(kind)).map(({ path }) => path))].sort();
  const refusals = verdict.action === 'refuse' ? verdict.refusals : crd.kept;
  const losses =
    'losses' in verdict
      ? verdict.losses
      : refusals.flatMap((refusal) => (refusal.kind === 'loss' ? [refusal.loss] : []));
  const planned = actionOf(crd, plan);
  const unread = validity && 'failure' in validity ? describeValidity(validity) : [];
  return {
    name,
    ...planned,
    templated,
    added: paths('added', 'declared'),
    removed: paths('removed', 'pruned', 'unserved'),
    risks: planned.action === 'upgrade' ? [...unread, ...risksOf(crd)] : [],
    invalid: validity && 'findings' in validity ? validity.findings : [],
    atRisk: losses.map(({ path, count, objects, exemption }) => ({
      path,
      count,
      objects,
      exemption: exemption ?? null,
    })),
  };
}

function leftOut({ name, reason, templated }: LeftOut): CrdView {
  return { name, action: 'skipped', reason, templated, added: [], removed: [], risks: [], atRisk: [], invalid: [] };
}

export function planView(release: string | undefined, outcome: Outcome, plan?: Plan): PlanView {
  const planned = plan?.crds.map((crd) => viewOf(crd, plan)) ?? [];
  const others = new Map(
    plan?.leftOut
      .filter((entry) => !planned.some(({ name }) => name === entry.name))
      .map((entry) => [entry.name, leftOut(entry)]),
  );
  const crds = [...planned, ...others.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  const has = (...actions: CrdView['action'][]): boolean => crds.some(({ action }) => actions.includes(action));
  const refused = outcome.kind === 'hold' || has('refused');
  return {
    result: refused ? 'refused' : !plan ? 'error' : has('create', 'upgrade') ? 'changes' : 'unchanged',
    release: release ?? null,
    chart: plan?.intent.chart ?? null,
    held: outcome.kind === 'hold' ? (holdOf(outcome)?.message ?? '') : null,
    waiting: outcome.waiting ?? null,
    crds,
    reports: outcome.reports.map(({ reason, message }) => ({ reason, message })),
  };
}

const MOST_LINES = 15;

function details({ name, added, removed, risks, atRisk, invalid }: CrdView): string[] {
  const capped = (lines: string[]): string[] =>
    lines.length > MOST_LINES
      ? [...lines.slice(0, MOST_LINES), `  and ${lines.length - MOST_LINES} more (-o json has all)`]
      : lines;
  const lines = [
    ...capped(added.map((path) => `  + ${path}`)),
    ...capped(removed.map((path) => `  - ${path}`)),
    ...capped(risks.map((risk) => `  ~ ${risk}`)),
    ...capped(
      atRisk
        .filter(({ exemption }) => !exemption)
        .map(({ path, count, objects }) => `  ! ${path} is in use by ${count}: ${objects.join(', ')}`),
    ),
    ...capped(describeValidity({ findings: invalid }).map((finding) => `  ! ${finding}`)),
  ];
  return lines.length > 0 ? ['', name, ...lines] : [];
}

export function planText({ release, crds, held, waiting, reports }: PlanView): string[] {
  const subject = release ? `HelmRelease ${release}` : 'The release';
  const counts = [...Map.groupBy(crds, ({ action }) => action)]
    .map(([action, group]) => `${group.length} ${action}`)
    .sort();
  return [
    ...(crds.length > 0
      ? [
          ...table([['NAME', 'ACTION', 'REASON'], ...crds.map(({ name, action, reason }) => [name, action, reason])]),
          ...crds.flatMap(details),
          '',
        ]
      : []),
    ...reports
      .filter(({ message }) => message !== held && message !== waiting)
      .map(({ reason, message }) => `${reason}: ${message}`),
    ...(waiting === null ? [] : [`${subject} is waiting: ${waiting}`]),
    ...(held === null ? [] : [`${subject} ${release ? 'is' : 'would be'} held: ${held}`]),
    ...(counts.length > 0
      ? [`Plan: ${counts.join(', ')}.`]
      : held === null && waiting === null && reports.length === 0
        ? ['The chart has no CRDs.']
        : []),
  ];
}
