import { formatChangePath, type Change } from '../crd/diff.ts';
import { stampOf } from '../crd/marks.ts';
import { excludedLosses, isSafeToExclude, type ExcludedLoss } from './exclusion.ts';
import type { Facts, Need } from './facts.ts';
import type { Intent } from './intent.ts';
import { judge, type Judged } from './judge.ts';
import { usageOf } from './retiring.ts';
import { isNarrowing, keptBy } from './shape.ts';
import { stepsOf, type Step } from './steps.ts';
import { isPutBack } from './crd-under-review.ts';
import { uninstallHold, type UninstallCause } from './uninstall.ts';
import { isObjection, type Refusal } from './verdict.ts';

export interface PlannedChange extends Omit<Change, 'path'> {
  /** As in `v1.spec.color`. */
  readonly path: string;
  /** Zero for a whole version. */
  readonly depth: number;
}

export interface PlannedCrd extends Pick<Judged, 'name' | 'templated' | 'verdict' | 'owner' | 'digest' | 'validity'> {
  readonly copyDigest: string;
  /** Of the copy that was written last. */
  readonly liveDigest: string | undefined;
  readonly exists: boolean;
  readonly same: boolean;
  /** From the live CRD to the chart's. */
  readonly changes: readonly PlannedChange[];
  /** Those that a write makes now. */
  readonly changesNow: readonly PlannedChange[];
  /** It has, or gets, more than the chart's copy. */
  readonly isWidened: boolean;
  /** That is to go once Helm has succeeded. */
  readonly pending: boolean;
  readonly retiring: readonly string[];
  /** The live versions that the chart does not list. */
  readonly removing: readonly string[];
  /** How many objects there are, if that was asked. */
  readonly objectCount: number | undefined;
  /** Why narrowing leaves something. */
  readonly kept: readonly Refusal[];
  /** Narrowing could not read the objects, so `kept` may lack fields that are in use. */
  readonly keptIsUnknown: boolean;
  /** Set for a refused CRD that `crds.exclude` would leave as it is. */
  readonly excludable: boolean;
  /** It undoes or redoes someone else's narrowing of a templated CRD. */
  readonly putsFieldsBack: boolean;
  readonly onlyUnserves: boolean;
}

/** Everything that is to happen to the CRDs of one release. `run` carries it out, and `plan` prints it. */
export type Plan = Pick<Facts, 'leftOut' | 'renderFailures' | 'uninstall' | 'remediation'> & {
  readonly intent: Intent;
  readonly crds: readonly PlannedCrd[];
  readonly excludedLosses: readonly ExcludedLoss[];
  /** What the rules asked for, and the source of the facts could not tell. */
  readonly unknown: readonly string[];
} & (
    | {
        /** The cause is a verdict that holds, `overwrittenByFlux` or `uninstallCause`. */
        readonly kind: 'hold';
        /** What helm-controller's own CRD handling would overwrite. */
        readonly overwrittenByFlux: readonly string[];
        readonly uninstallCause: UninstallCause | undefined;
      }
    | { readonly kind: 'steps'; readonly steps: readonly Step[] }
  );

export interface Needs {
  readonly kind: 'needs';
  readonly needs: readonly (Need & { readonly crd: string })[];
}

/** Whether the cluster is to differ from crds/ on purpose. */
function isWithheld({ templated, live, verdict, content }: Judged): boolean {
  if (templated || live?.diffToChart.same !== false || live.metadata.deletionTimestamp) return false;
  const staysWide = verdict.action === 'unchanged' && live.diffToChart.older;
  return content?.isWidened === true || staysWide || verdict.action === 'skip' || isObjection(verdict);
}

function overwrittenByFluxOf(
  crds: readonly Judged[],
  { leftOut }: Facts,
  { fluxAppliesCrds, policy }: Intent,
): string[] {
  if (!fluxAppliesCrds || policy === 'Skip') return [];
  const excluded = leftOut.filter(({ status, templated }) => status === 'excluded' && !templated);
  return [...new Set([...excluded, ...crds.filter(isWithheld)].map(({ name }) => name))];
}

function summarize(crd: Judged, facts: Facts, intent: Intent): PlannedCrd {
  const { name, templated, verdict, owner, digest, copy, live, content, validity, objects } = crd;
  const { isWidened = false, retiring = [], onlyUnserves = false } = content ?? {};
  const putsFieldsBack = isPutBack(crd);
  const named = (changes: readonly Change[] = []): PlannedChange[] =>
    changes.map((change) => ({ ...change, path: formatChangePath(change), depth: change.path.length }));
  return {
    name,
    templated,
    verdict,
    owner,
    retiring,
    digest,
    isWidened,
    onlyUnserves,
    putsFieldsBack,
    validity,
    removing: live?.diffToChart.retirement?.removed ?? [],
    objectCount: usageOf(crd)?.count,
    copyDigest: copy.digest,
    pending: (templated ? putsFieldsBack : digest !== copy.digest) && !isNarrowing(crd, intent),
    kept: keptBy(crd, intent),
    keptIsUnknown:
      isNarrowing(crd, intent) && live?.diffToChart.mayLoseData === true && (!objects || 'failure' in objects),
    excludable: verdict.action === 'refuse' && isSafeToExclude(crd, facts, intent),
    liveDigest: live && stampOf(live.metadata)?.digest,
    exists: live !== undefined,
    same: live?.diffToChart.same ?? false,
    changes: named(live?.diffToChart.changes),
    changesNow: named(content?.changes),
  };
}

function unknownIn({ crds, uninstall, remediation }: Facts): string[] {
  const asked = crds.flatMap(({ otherOwner, objects, usage, conversion, dryRun }) => [
    otherOwner,
    objects,
    usage,
    conversion,
    dryRun,
  ]);
  const deletions = [uninstall?.reinstall ? uninstall : undefined, remediation];
  return [...new Set([...asked, ...deletions].flatMap((fact) => fact?.unknown ?? []))].sort();
}

/** Decides on the whole set of CRDs, or says which further facts that takes. */
export function plan(intent: Intent, facts: Facts): Plan | Needs {
  const answers = facts.crds.map((crd) => ({ crd: crd.name, ...judge(intent, crd) }));
  const needs = answers.filter((answer) => 'need' in answer);
  if (needs.length > 0) return { kind: 'needs', needs };

  const crds = answers.filter((answer) => 'verdict' in answer);
  const { leftOut, renderFailures, uninstall, remediation } = facts;
  const listed = crds.filter(
    ({ appliedBy, verdict }) => !appliedBy || isObjection(verdict) || verdict.action === 'migrate',
  );
  const findings = {
    intent,
    crds: listed.map((crd) => summarize(crd, facts, intent)),
    excludedLosses: excludedLosses(crds),
    unknown: unknownIn(facts),
    leftOut,
    renderFailures,
    uninstall,
    remediation,
  };
  const overwrittenByFlux = overwrittenByFluxOf(crds, facts, intent);
  const uninstallCause = uninstallHold(facts, intent);
  return overwrittenByFlux.length > 0 ||
    uninstallCause ||
    crds.some(({ verdict }) => isObjection(verdict) && verdict.holds)
    ? { ...findings, kind: 'hold', overwrittenByFlux, uninstallCause }
    : { ...findings, kind: 'steps', steps: stepsOf(crds, facts, intent) };
}

/** The steps that change something. */
export const writesOf = (planned: Plan): Step[] =>
  planned.kind === 'steps' ? planned.steps.filter(({ kind }) => kind !== 'await') : [];
