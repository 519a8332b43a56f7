// Turns the facts about a release into a plan: either a hold, or the steps that bring its CRDs in line with the chart.
import { formatChangePath, type Change } from '../crd/diff.ts';
import { stampOf } from '../crd/marks.ts';
import { excludedLosses, isSafeToExclude, type ExcludedLoss } from './exclusion.ts';
import type { Facts, LeftBehind, Need } from './facts.ts';
import type { Intent } from './intent.ts';
import { judge, type JudgedCrd } from './judge.ts';
import { needingNativeSkip, overwrittenByFluxOf } from './native-skip.ts';
import { awaitsStorageMove } from './rules/prove-move.ts';
import { isNarrowing, narrowingBlockers } from './form/shape.ts';
import { stepsOf, type Step } from './steps.ts';
import { uninstallHold, type UninstallCause } from './deletion/uninstall.ts';
import { isObjection, type Loss, type Refusal } from './verdict.ts';
import { leftBehind, usageOf } from './migration/version-users.ts';

export interface PlannedChange extends Omit<Change, 'path'> {
  /** As in `v1.spec.color`. */
  readonly path: string;
  /** Zero for a whole version. */
  readonly depth: number;
}

export interface PlannedCrd extends Pick<
  JudgedCrd,
  'name' | 'templated' | 'verdict' | 'owner' | 'digest' | 'validity' | 'routineMigration'
> {
  readonly copyDigest: string;
  readonly exists: boolean;
  /** The sidecar has already written the live CRD from this chart version, which Helm has yet to deploy. */
  readonly isWrittenAhead: boolean;
  /** The live CRD matches the chart's copy. */
  readonly same: boolean;
  /** The changes from the live CRD to the chart's copy. */
  readonly changes: readonly PlannedChange[];
  /** The changes that this plan's write makes. */
  readonly changesNow: readonly PlannedChange[];
  /** The CRD has, or gets, fields or versions that the chart's copy lacks. */
  readonly isWidened: boolean;
  /** The CRD is to be narrowed to the chart's copy once Helm has succeeded. */
  readonly pending: boolean;
  /** The chart's storage version is to be proved, and then taken, once Helm has succeeded. */
  readonly awaitsStorageMove: boolean;
  /** The versions that the chart no longer serves, and that stay served until Helm has succeeded. */
  readonly retiring: readonly string[];
  /** The live versions that the chart does not list. */
  readonly removing: readonly string[];
  /** How many objects the CRD has, if a rule asked for that. */
  readonly objectCount: number | undefined;
  readonly leftBehind: LeftBehind;
  /** The reasons why narrowing keeps fields or versions that the chart drops. */
  readonly kept: readonly Refusal[];
  /** The values that Flux applies in fields which the chart drops. The wide form keeps those, and the upgrade goes on. */
  readonly keptForGit: readonly Loss[];
  /** What `crds.force` lets the chart's copy do to stored objects. */
  readonly accepted: readonly Refusal[];
  /** The CRD is another release's, and the write only adds to it. */
  readonly isShared: boolean;
  /** Narrowing could not read the objects, so `kept` may lack fields that are in use. */
  readonly keptIsUnknown: boolean;
  /** Set for a refused CRD that `crds.exclude` would leave as it is. */
  readonly excludable: boolean;
  /** The write only stops serving the versions that the next write removes. */
  readonly onlyUnserves: boolean;
}

/** Everything that is to happen to the CRDs of one release. `run` carries it out, and `plan` prints it. */
export type Plan = Pick<Facts, 'leftOut' | 'renderFailures' | 'uninstall' | 'remediation'> & {
  readonly intent: Intent;
  readonly crds: readonly PlannedCrd[];
  readonly excludedLosses: readonly ExcludedLoss[];
  /** The CRDs that would fare differently if helm-controller's own CRD handling were off. */
  readonly needingNativeSkip: readonly string[];
  /** What the rules asked for, and the source of the facts could not tell. */
  readonly unknown: readonly string[];
} & (
    | {
        /** The cause is a verdict that holds, `overwrittenByFlux`, `uninstallCause` or `servingFault`. */
        readonly kind: 'hold';
        /** What helm-controller's own CRD handling would overwrite. */
        readonly overwrittenByFlux: readonly string[];
        readonly uninstallCause: UninstallCause | undefined;
        /** Why the API server does not serve a CRD that the release needs. */
        readonly servingFault?: string;
      }
    | { readonly kind: 'steps'; readonly steps: readonly Step[] }
  );

export interface Needs {
  readonly kind: 'needs';
  readonly needs: readonly (Need & { readonly crd: string })[];
}

export const withPaths = (changes: readonly Change[] = []): PlannedChange[] =>
  changes.map((change) => ({ ...change, path: formatChangePath(change), depth: change.path.length }));

function isWrittenAhead({ owner, live }: JudgedCrd, { newVersion, chart }: Intent): boolean {
  return newVersion && owner.kind === 'self' && live !== undefined && stampOf(live.metadata)?.version === chart.version;
}

function keptForGit(crd: JudgedCrd, intent: Intent): Loss[] {
  const { objects, content, verdict } = crd;
  // The guard has a warning of its own for a templated CRD.
  const isKept = content?.shape.kind === 'wide' && !crd.templated && !isObjection(verdict);
  if (!isKept || intent.lossAccepted || !objects || 'failure' in objects) return [];
  return objects.losses.filter(({ appliedByFlux, exemption }) => appliedByFlux && !exemption);
}

/** Lists the refusals that `crds.force` has lifted. An excluded CRD has a warning of its own. */
function accepted({ objects, verdict, excluded, live }: JudgedCrd, { lossAccepted }: Intent): Refusal[] {
  if (!lossAccepted || !objects || excluded || isObjection(verdict)) return [];
  if ('failure' in objects) return [{ kind: 'unchecked', message: objects.failure }];
  const losses = objects.losses.flatMap((loss) => (loss.exemption ? [] : [{ kind: 'loss', loss } as const]));
  return live?.diffToChart.leavesNoneServed && objects.exist ? [{ kind: 'none-served' }, ...losses] : losses;
}

function summarize(crd: JudgedCrd, facts: Facts, intent: Intent): PlannedCrd {
  const { name, templated, verdict, owner, digest, copy, live, content, validity, objects } = crd;
  const { isWidened = false, retiring = [], onlyUnserves = false } = content ?? {};
  return {
    name,
    templated,
    verdict,
    owner,
    retiring,
    digest,
    isWidened: isWidened || live?.hasOtherGoal === true,
    isShared: content?.shape.kind === 'shared',
    keptForGit: keptForGit(crd, intent),
    accepted: accepted(crd, intent),
    onlyUnserves,
    validity,
    removing: live?.diffToChart.retirement?.removed ?? [],
    objectCount: usageOf(crd)?.count,
    leftBehind: leftBehind(crd, intent, isNarrowing(crd, intent)),
    routineMigration: crd.routineMigration,
    copyDigest: copy.digest,
    pending: !templated && digest !== copy.digest && !isNarrowing(crd, intent),
    awaitsStorageMove: awaitsStorageMove(crd, intent),
    kept: narrowingBlockers(crd, intent),
    keptIsUnknown:
      isNarrowing(crd, intent) && live?.diffToChart.mayLoseData === true && (!objects || 'failure' in objects),
    excludable: verdict.action === 'refuse' && isSafeToExclude(crd, facts, intent),
    exists: live !== undefined,
    isWrittenAhead: isWrittenAhead(crd, intent),
    same: live?.diffToChart.same ?? false,
    changes: withPaths(live?.diffToChart.changes),
    changesNow: withPaths(content?.changes),
  };
}

function unknownIn({ liveCrds, uninstall, remediation }: Facts, crds: readonly JudgedCrd[]): string[] {
  const asked = crds.flatMap(({ otherOwner, objects, usage, conversion, dryRun }) => [
    otherOwner,
    objects,
    usage,
    conversion,
    dryRun,
  ]);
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
  const { leftOut, renderFailures, uninstall, remediation } = facts;
  const listed = crds.filter(
    (crd) =>
      !crd.appliedBy ||
      isObjection(crd.verdict) ||
      crd.verdict.action === 'migrate' ||
      accepted(crd, intent).length > 0,
  );
  const common = {
    intent,
    crds: listed.map((crd) => summarize(crd, facts, intent)),
    excludedLosses: excludedLosses(crds),
    needingNativeSkip: needingNativeSkip(crds, facts, intent),
    unknown: unknownIn(facts, crds),
    leftOut,
    renderFailures,
    uninstall,
    remediation,
  };
  const overwrittenByFlux = overwrittenByFluxOf(crds, facts, intent);
  const uninstallCause = uninstallHold(facts, intent);
  const hasHoldingVerdict = crds.some(({ verdict }) => isObjection(verdict) && verdict.holds);
  const hold = { ...common, kind: 'hold', overwrittenByFlux, uninstallCause } as const;
  if (overwrittenByFlux.length > 0 || uninstallCause || hasHoldingVerdict) return hold;
  const steps = stepsOf(crds, facts, intent);
  const servingFault = servingFaultAfter(steps, crds);
  return servingFault ? { ...hold, servingFault } : { ...common, kind: 'steps', steps };
}

/** The steps that change something. */
export const writesOf = (planned: Plan): Step[] =>
  planned.kind === 'steps' ? planned.steps.filter(({ kind }) => kind !== 'await') : [];
