// Turns the facts about a release into a plan: either a hold, or the steps that bring its CRDs in line with the chart.
import { formatChangePath, type Change } from '../crd/diff.ts';
import { uninstallHold, type UninstallCause } from './deletion/uninstall.ts';
import type { Deletion, Facts, LeftBehind, Need } from './facts.ts';
import { isNarrowing, narrowingBlockers } from './form/shape.ts';
import type { Intent } from './intent.ts';
import { judge, type JudgedCrd } from './judge.ts';
import { leftBehind } from './migration/version-users.ts';
import { needingNativeSkip } from './native-skip.ts';
import { helmWouldDelete, stepsOf, type Step } from './steps.ts';
import { harmTo, isObjection, lossesAmong, type Loss, type Refusal } from './verdict.ts';

export interface PlannedChange extends Omit<Change, 'path'> {
  /** As in `v1.spec.color`. */
  readonly path: string;
  /** Zero for a whole version. */
  readonly depth: number;
}

/** A judged CRD, with what several reports and commands want to know about it. */
export interface PlannedCrd extends JudgedCrd {
  readonly copyDigest: string;
  /** The changes from the live CRD to the chart's copy. */
  readonly changes: readonly PlannedChange[];
  /** The changes that this plan's write makes. */
  readonly changesNow: readonly PlannedChange[];
  /** The CRD has, or gets, fields or versions that the chart's copy lacks. */
  readonly isWidened: boolean;
  /** The CRD is another release's, and the write only adds to it. */
  readonly isShared: boolean;
  /** The CRD is to be narrowed to the chart's copy once Helm has succeeded. */
  readonly pending: boolean;
  /** The versions that the chart no longer serves, and that stay served until Helm has succeeded. */
  readonly retiring: readonly string[];
  readonly leftBehind: LeftBehind;
  /** The reasons why narrowing keeps fields or versions that the chart drops. */
  readonly kept: readonly Refusal[];
  /** The values that Flux applies in fields which the chart drops. The wide form keeps those, and the upgrade goes on. */
  readonly keptForGit: readonly Loss[];
  /** What `crds.force` lets the chart's copy do to stored objects. */
  readonly accepted: readonly Refusal[];
}

/**
 * Everything that is to happen to the CRDs of one release. `run` carries it out, and `plan` prints it. The cause of a hold
 * is a verdict, `needingNativeSkip`, `uninstallCause` or `servingFault`.
 */
export interface Plan extends Pick<
  Facts,
  'leftOut' | 'renderFailures' | 'uninstall' | 'remediation' | 'fluxAppliesOtherKinds'
> {
  readonly kind: 'hold' | 'steps';
  /** A hold has no steps. */
  readonly steps: readonly Step[];
  readonly intent: Intent;
  readonly crds: readonly PlannedCrd[];
  /** The CRDs that `crds.exclude` names, and that Helm, a hook or helm-controller applies all the same. */
  readonly excluded: readonly JudgedCrd[];
  readonly needingNativeSkip: ReturnType<typeof needingNativeSkip>;
  readonly uninstallCause: UninstallCause | undefined;
  /** Why the API server does not serve a CRD that the release needs. */
  readonly servingFault: string | undefined;
  /** What the rules asked for, and the source of the facts could not tell. */
  readonly unknown: readonly string[];
}

export interface Needs {
  readonly kind: 'needs';
  readonly needs: readonly (Need & { readonly crd: string })[];
}

export const withPaths = (changes: readonly Change[] = []): PlannedChange[] =>
  changes.map((change) => ({ ...change, path: formatChangePath(change), depth: change.path.length }));

function keptForGit({ objects, content, verdict, templated }: JudgedCrd, { lossAccepted }: Intent): Loss[] {
  // The guard has a warning of its own for a templated CRD.
  const isKept = content?.shape.kind === 'wide' && !templated && !isObjection(verdict) && !lossAccepted;
  return isKept ? lossesAmong(harmTo(objects)).filter(({ appliedByFlux }) => appliedByFlux) : [];
}

/** Lists the refusals that `crds.force` has lifted. An excluded CRD has a warning of its own. */
const accepted = ({ objects, verdict, excluded, live }: JudgedCrd, { lossAccepted }: Intent): Refusal[] =>
  lossAccepted && !excluded && !isObjection(verdict) ? harmTo(objects, live?.diffToChart.leavesNoneServed) : [];

function summarize(crd: JudgedCrd, intent: Intent): PlannedCrd {
  const { templated, digest, copy, live, content } = crd;
  return {
    ...crd,
    copyDigest: copy.digest,
    changes: withPaths(live?.diffToChart.changes),
    changesNow: withPaths(content?.changes),
    isWidened: content?.isWidened === true || live?.hasOtherGoal === true,
    isShared: content?.shape.kind === 'shared',
    pending: !templated && digest !== copy.digest && !isNarrowing(crd, intent),
    retiring: content?.retiring ?? [],
    leftBehind: leftBehind(crd, intent, isNarrowing(crd, intent)),
    kept: narrowingBlockers(crd, intent),
    keptForGit: keptForGit(crd, intent),
    accepted: accepted(crd, intent),
  };
}

/** A second copy of a CRD is part of the plan only if there is something to say about it. */
const isWorthListing = ({ appliedBy, verdict, accepted }: PlannedCrd): boolean =>
  !appliedBy || isObjection(verdict) || verdict.action === 'migrate' || accepted.length > 0;

function unknownIn({ liveCrds, uninstall, remediation }: Facts, crds: readonly JudgedCrd[]): string[] {
  const asked = crds.flatMap((crd) => [crd.otherOwner, crd.objects, crd.usage, crd.conversion, crd.dryRun]);
  const deletions = [uninstall?.reinstall ? uninstall : undefined, remediation];
  // Only the migration itself shows what a webhook or an admission policy does to each object.
  const awaitsMigration = crds.some(({ verdict }) => verdict.action === 'migrate' && verdict.first);
  const migration = awaitsMigration ? { unknown: 'whether the migration can rewrite every object' } : undefined;
  return [...new Set([liveCrds, migration, ...asked, ...deletions].flatMap((fact) => fact?.unknown ?? []))].sort();
}

/** Why the steps would wait in vain for a CRD to be served. Any write may end that, as by freeing a short name. */
function servingFaultAfter(steps: readonly Step[], crds: readonly JudgedCrd[]): string | undefined {
  if (steps.some(({ kind }) => kind !== 'await')) return undefined;
  const awaited = crds.filter((crd) => steps.some(({ name }) => name === crd.name));
  return awaited.map(({ live }) => live?.unserved?.fault).find(Boolean);
}

/** Decides on all CRDs of a release, or returns the facts that must be read first. */
export function plan(intent: Intent, facts: Facts): Plan | Needs {
  const answers = facts.crds.map((crd) => ({ crd: crd.name, ...judge(intent, crd) }));
  const needs = answers.filter((answer) => 'need' in answer);
  if (needs.length > 0) return { kind: 'needs', needs };

  const crds = answers.filter((answer) => 'verdict' in answer);
  const forNativeSkip = needingNativeSkip(crds, facts, intent);
  const uninstallCause = uninstallHold(facts, intent);
  const objections = [...crds.map(({ verdict }) => verdict).filter(isObjection), ...forNativeSkip];
  const isRefused = uninstallCause !== undefined || objections.some(({ holds }) => holds);
  const steps = isRefused ? [] : stepsOf(crds, facts, intent);
  const servingFault = servingFaultAfter(steps, crds);
  return {
    kind: isRefused || servingFault ? 'hold' : 'steps',
    steps: servingFault ? [] : steps,
    intent,
    crds: crds.map((crd) => summarize(crd, intent)).filter(isWorthListing),
    excluded: crds.filter(({ excluded }) => excluded),
    needingNativeSkip: forNativeSkip,
    uninstallCause,
    servingFault,
    unknown: unknownIn(facts, crds),
    leftOut: facts.leftOut,
    renderFailures: facts.renderFailures,
    uninstall: facts.uninstall,
    remediation: facts.remediation,
    fluxAppliesOtherKinds: facts.fluxAppliesOtherKinds,
  };
}

/** The steps that change something. */
export const writesOf = ({ steps }: Plan): Step[] => steps.filter(({ kind }) => kind !== 'await');

/** What the uninstall would delete for which the release is held. */
export const heldDeletionOf = ({ uninstallCause, uninstall, remediation }: Plan): Deletion | undefined =>
  uninstallCause && (uninstallCause === 'reinstall' ? uninstall : remediation);

/** Whether naming the CRD in `crds.exclude` would leave the live one as it is. */
export function isSafeToExclude(crd: PlannedCrd, { crds, leftOut, intent }: Plan): boolean {
  const isTemplated = [...crds, ...leftOut].some(({ name, templated }) => templated && name === crd.name);
  const isAppliedByOthers = isTemplated || intent.fluxAppliesCrds || crd.rendered?.hookMayWriteCrds;
  return !isAppliedByOthers && !(crd.live && helmWouldDelete(crd.live.metadata, intent));
}
