// A plan as `flux-crds plan` and `flux-crds diff` show it.
import type { ChangeKind } from '../crd/diff.ts';
import type { ViolationCount } from '../crd/violation-counts.ts';
import type { Plan, PlannedChange, PlannedCrd } from '../plan/plan.ts';
import { actionOf, resultOf, type CommandResult, type CrdAction } from '../plan/result.ts';
import { isWrite } from '../plan/verdict.ts';
import { holdOf, type Outcome } from './outcome.ts';
import { counted, describeRefusal, describeSkip, describeValidity, listOf, risksOf } from './wording.ts';

/** The JSON form of a plan. It is public API: fields may be added, and none is removed or renamed. */
export interface PlanView {
  readonly result: CommandResult;
  readonly release: string | null;
  readonly chart: { readonly name: string; readonly version: string } | null;
  /** Why the gate would hold the release. */
  readonly held: string | null;
  /** Why helm-controller would not get as far as the gate. */
  readonly waiting: string | null;
  readonly crds: readonly CrdView[];
  readonly reports: readonly { readonly reason: string; readonly message: string }[];
  /** The checks that could not be made, and that might hold the release. */
  readonly unknown: readonly string[];
}

export interface CrdView {
  readonly name: string;
  readonly action: CrdAction;
  readonly reason: string;
  readonly templated: boolean;
  readonly added: readonly string[];
  readonly removed: readonly string[];
  readonly risks: readonly string[];
  /** The risks apart from the removal of fields and versions. `diff` leaves out the defaults too, which it lists apart. */
  readonly stricter: readonly string[];
  readonly atRisk: readonly { path: string; count: number; objects: readonly string[]; exemption: string | null }[];
  /** The stored objects that the change makes invalid. */
  readonly invalid: readonly ViolationCount[];
}

function reasonOf(crd: PlannedCrd, { intent, kind }: Plan): string {
  const { verdict, retiring, pending, kept, routineMigration } = crd;
  if (kept.length > 0) return listOf(kept.map(describeRefusal), 3, '; ');
  if (routineMigration) return `its objects are migrated from ${routineMigration.from.join(', ')}`;
  if (crd.isShared && isWrite(verdict)) {
    const owner = describeSkip(crd, intent.policy);
    return verdict.action === 'relabel' ? owner : `${owner}, so it only gains what this chart adds`;
  }
  const keptForGit = listOf([...new Set(crd.keptForGit.map(({ path }) => path))], 3);
  const narrowingNote = keptForGit
    ? `the sidecar keeps ${keptForGit} until no object in Git sets it`
    : pending
      ? 'what it drops goes once the upgrade has succeeded'
      : '';
  switch (verdict.action) {
    case 'create':
    case 'upgrade':
      if (kind === 'hold') return 'not while another change is refused';
      if (retiring.length > 0) return `${retiring.join(', ')} stays served until the upgrade has succeeded`;
      return verdict.drift ? 'it has drifted' : narrowingNote;
    case 'migrate': {
      const { from, objects, storage, onlyMovesStorage } = verdict.migration;
      if (onlyMovesStorage) return `${storage?.to ?? ''} becomes the storage version if the webhook loses no value`;
      const when = objects > 0 ? `after a migration of ${counted(objects, 'object')}` : 'if it has no stored objects';
      return `${from.join(', ')} goes ${when}`;
    }
    case 'relabel':
    case 'unchanged':
      return narrowingNote;
    case 'skip':
      return actionOf(crd) === 'unchanged' ? '' : describeSkip(crd, intent.policy);
    case 'refuse':
      return listOf(verdict.refusals.map(describeRefusal), 3, '; ');
    case 'unchecked':
      return `the check cannot run: ${verdict.failure}`;
  }
}

/** The paths that the changes add and remove. */
export function pathsOf(changes: readonly PlannedChange[]): Pick<CrdView, 'added' | 'removed'> {
  const paths = (...kinds: ChangeKind[]): string[] =>
    [...new Set(changes.filter(({ kind }) => kinds.includes(kind)).map(({ path }) => path))].sort();
  return { added: paths('added', 'declared'), removed: paths('removed', 'pruned', 'unserved') };
}

export const withoutRemovals = (changes: readonly PlannedChange[]): PlannedChange[] =>
  changes.filter(({ kind }) => kind !== 'removed' && kind !== 'unserved');

function viewOf(crd: PlannedCrd, plan: Plan): CrdView {
  const { name, templated, verdict, validity } = crd;
  const changes = crd.isShared && verdict.action === 'upgrade' ? crd.changesNow : crd.changes;
  const refusals = verdict.action === 'refuse' ? verdict.refusals : [...crd.kept, ...crd.accepted];
  const losses =
    'losses' in verdict
      ? verdict.losses
      : refusals.flatMap((refusal) => (refusal.kind === 'loss' ? [refusal.loss] : []));
  const action = actionOf(crd);
  const validationFailure = validity && 'failure' in validity ? describeValidity(validity) : [];
  const risksAmong = (some: readonly PlannedChange[]): string[] =>
    action === 'upgrade' ? [...validationFailure, ...risksOf({ ...crd, changes: some })] : [];
  return {
    name,
    action,
    reason: reasonOf(crd, plan),
    templated,
    ...pathsOf(changes),
    risks: risksAmong(changes),
    stricter: risksAmong(withoutRemovals(changes)),
    invalid: validity && 'findings' in validity ? validity.findings : [],
    atRisk: losses.map(({ path, count, objects, exemption }) => ({
      path,
      count,
      objects,
      exemption: exemption ?? null,
    })),
  };
}

export function skippedCrdView(name: string, reason: string, templated = false): CrdView {
  const nothing = { added: [], removed: [], risks: [], stricter: [], atRisk: [], invalid: [] };
  return { name, action: 'skipped', reason, templated, ...nothing };
}

export function planView(release: string | undefined, outcome: Outcome, plan?: Plan): PlanView {
  const planned = plan?.crds.map((crd) => viewOf(crd, plan)) ?? [];
  const others = new Map(
    plan?.leftOut
      .filter((entry) => !planned.some(({ name }) => name === entry.name))
      .map(({ name, reason, templated }) => [name, skippedCrdView(name, reason, templated)]),
  );
  const crds = [...planned, ...others.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  return {
    result: resultOf(outcome, plan),
    release: release ?? null,
    chart: plan?.intent.chart ?? null,
    held: outcome.kind === 'hold' ? (holdOf(outcome)?.message ?? '') : null,
    waiting: outcome.waiting ?? null,
    crds,
    reports: outcome.reports.map(({ reason, message }) => ({ reason, message })),
    unknown: plan?.unknown ?? [],
  };
}
