// Sums a plan up as the result of a CLI command, from which the exit code follows.
import type { Decision } from './release/decision.ts';
import type { Plan, PlannedCrd } from './plan.ts';

const WORST_FIRST = ['refused', 'error', 'changes', 'unchanged'] as const;
export type CommandResult = (typeof WORST_FIRST)[number];

export const worstResult = (results: readonly CommandResult[]): CommandResult =>
  WORST_FIRST.find((result) => results.includes(result)) ?? 'unchanged';

export const byWorstResult = (a: { result: CommandResult }, b: { result: CommandResult }): number =>
  WORST_FIRST.indexOf(a.result) - WORST_FIRST.indexOf(b.result);

/** Only a CRD that leaves its release can have the action `delete`. */
export type CrdAction = 'create' | 'upgrade' | 'unchanged' | 'skipped' | 'refused' | 'delete';

/** What becomes of a CRD in the end, whether the sidecar writes it or Helm does. */
export function actionOf({ verdict, live, pending, kept, templated, isWidened, isShared }: PlannedCrd): CrdAction {
  if (isShared && verdict.action === 'relabel') return 'skipped';
  if (kept.length > 0) return 'refused';
  switch (verdict.action) {
    case 'create':
    case 'upgrade':
      return verdict.action;
    case 'migrate':
      return 'upgrade';
    case 'relabel':
    case 'unchanged':
      return pending || (templated && isWidened) ? 'upgrade' : 'unchanged';
    case 'skip':
      if (verdict.why === 'checked') return live ? 'upgrade' : 'create';
      return verdict.why === 'policy' && live?.diffToChart.same ? 'unchanged' : 'skipped';
    case 'refuse':
    case 'unchecked':
      return 'refused';
  }
}

export function resultOfActions(actions: readonly CrdAction[]): CommandResult {
  if (actions.includes('refused')) return 'refused';
  return actions.includes('create') || actions.includes('upgrade') ? 'changes' : 'unchanged';
}

/** Without a plan nothing was compared, which is never `unchanged`. */
export function resultOf({ kind }: Decision, plan: Plan | undefined): CommandResult {
  if (kind === 'hold') return 'refused';
  return plan ? resultOfActions(plan.crds.map(actionOf)) : 'error';
}
