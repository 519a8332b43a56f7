import { pathOf, type Change } from '../crd/diff.ts';
import { stampOf } from '../crd/marks.ts';
import type { Facts, Need } from './facts.ts';
import type { Intent } from './intent.ts';
import { judge, type Judged } from './judge.ts';
import { stepsOf, type Step } from './steps.ts';
import { isObjection } from './verdict.ts';

export interface PlannedChange extends Omit<Change, 'path'> {
  /** As in `v1.spec.color`. */
  readonly path: string;
  /** Zero for a whole version. */
  readonly depth: number;
}

export interface PlannedCrd extends Pick<Judged, 'name' | 'templated' | 'verdict' | 'owner' | 'retiring'> {
  /** Of the copy that is planned, and of the one that was written last. */
  readonly digest: string;
  readonly liveDigest: string | undefined;
  readonly exists: boolean;
  readonly same: boolean;
  /** From the live CRD to the chart's. */
  readonly changes: readonly PlannedChange[];
  /** Those that a write makes now. */
  readonly changesNow: readonly PlannedChange[];
}

/** Everything that is to happen to the CRDs of one release. `run` carries it out, and `plan` prints it. */
export type Plan = Pick<Facts, 'leftOut' | 'renderFailures'> & {
  readonly intent: Intent;
  readonly crds: readonly PlannedCrd[];
} & (
    | {
        /** The cause is a verdict that holds, or `undercut`. */
        readonly kind: 'hold';
        /** What helm-controller's own CRD handling would overwrite. */
        readonly undercut: readonly string[];
      }
    | { readonly kind: 'steps'; readonly steps: readonly Step[] }
  );

export interface Needs {
  readonly kind: 'needs';
  readonly needs: readonly (Need & { readonly crd: string })[];
}

/** Whether the cluster is to differ from crds/ on purpose. */
function isWithheld({ templated, live, verdict, retiring }: Judged): boolean {
  if (templated || live?.final.same !== false || live.metadata.deletionTimestamp) return false;
  return retiring.length > 0 || verdict.action === 'skip' || isObjection(verdict);
}

function undercutOf(crds: readonly Judged[], { leftOut }: Facts, { nativeApplies, policy }: Intent): string[] {
  if (!nativeApplies || policy === 'Skip') return [];
  const excluded = leftOut.filter(({ status, templated }) => status === 'excluded' && !templated);
  return [...new Set([...excluded, ...crds.filter(isWithheld)].map(({ name }) => name))];
}

function summarize({ name, templated, verdict, owner, retiring, copy, live }: Judged): PlannedCrd {
  const named = (changes: readonly Change[] = []): PlannedChange[] =>
    changes.map((change) => ({ ...change, path: pathOf(change), depth: change.path.length }));
  return {
    name,
    templated,
    verdict,
    owner,
    retiring,
    digest: copy.digest,
    liveDigest: live && stampOf(live.metadata)?.digest,
    exists: live !== undefined,
    same: live?.final.same ?? false,
    changes: named(live?.final.changes),
    changesNow: named(live?.next.changes),
  };
}

/** Decides on the whole set of CRDs, or says which further facts that takes. */
export function plan(intent: Intent, facts: Facts): Plan | Needs {
  const answers = facts.crds.map((crd) => ({ crd: crd.name, ...judge(intent, crd) }));
  const needs = answers.filter((answer) => 'need' in answer);
  if (needs.length > 0) return { kind: 'needs', needs };

  const crds = answers.filter((answer) => 'verdict' in answer);
  const findings = { intent, crds: crds.map(summarize), leftOut: facts.leftOut, renderFailures: facts.renderFailures };
  const undercut = undercutOf(crds, facts, intent);
  return undercut.length > 0 || crds.some(({ verdict }) => isObjection(verdict) && verdict.holds)
    ? { ...findings, kind: 'hold', undercut }
    : { ...findings, kind: 'steps', steps: stepsOf(crds, facts, intent) };
}

/** The steps that change something. */
export const writesOf = (planned: Plan): Step[] =>
  planned.kind === 'steps' ? planned.steps.filter(({ kind }) => kind !== 'await') : [];
