// The reports on CRD changes that are refused, with their remedies. e2e/sidecar/remedies.test.ts tries each remedy.
import { hasKeptFields } from '../crd/guard-marks.ts';
import { stampOf } from '../crd/marks.ts';
import { withoutVersion } from '../crd/schema.ts';
import type { Intent } from '../plan/intent.ts';
import type { JudgedCrd } from '../plan/judge.ts';
import { mayMigrate } from '../plan/migration/retiring.ts';
import { isLiftedByNativeSkip } from '../plan/native-skip.ts';
import { isSafeToExclude, type Plan, type PlannedCrd } from '../plan/plan.ts';
import { harmTo, holdsRelease, type Refusal } from '../plan/verdict.ts';
import { kustomizationCauses, report, reportOn, stablePartOf, type Report } from './report.ts';
import {
  chartOf,
  describeLoss,
  describeRefusal,
  forceFor,
  IN_GIT,
  listOf,
  missingGrant,
  MOST_CRDS,
  namesOf,
  sentencesOn,
} from './wording.ts';

type RefusedCrd<Crd = JudgedCrd> = Crd & { readonly refusals: readonly Refusal[] };

/** Picks the CRDs for which `refusalsOf` finds something. */
const withRefusals = <Crd>(crds: readonly Crd[], refusalsOf: (crd: Crd) => readonly Refusal[]): RefusedCrd<Crd>[] =>
  crds.map((crd) => ({ ...crd, refusals: refusalsOf(crd) })).filter(({ refusals }) => refusals.length > 0);

const stateOf = (crds: readonly RefusedCrd[], stablePart = stablePartOf): unknown =>
  crds.map(({ name, refusals }) => [name, refusals.map(stablePart)]);

const kustomizationsIn = (crds: readonly RefusedCrd[]): unknown[] =>
  crds.flatMap(({ name, refusals }) => refusals.flatMap(kustomizationCauses).map((cause) => [name, cause]));

/** `crds.migrate` moves objects only forward, and only for the CRD's owner. The command can also take them back. */
function waysToMigrate(crd: JudgedCrd, { migrates }: Intent): string[] {
  const { route, ahead = true } = crd.live?.diffToChart.retirement ?? {};
  const command = `run flux-crds migrate${ahead || !route ? '' : ` --to ${route.to}`} with the name of the CRD`;
  return [
    ...(mayMigrate(crd) && !migrates
      ? [`have the objects rewritten, unchanged, with crds.migrate: "true" ${IN_GIT}`]
      : []),
    ...(ahead || !route?.added ? [command] : []),
  ];
}

/** What the user can do about a refusal, short of giving up the chart's CRD. */
function remediesFor(refusal: Refusal, crd: JudgedCrd, intent: Intent): string[] {
  const force = `${forceFor(intent)} ${IN_GIT}`;
  switch (refusal.kind) {
    case 'loss':
      return [`move that data elsewhere${refusal.loss.appliedByFlux ? ` ${IN_GIT}` : ''}`, `lose it with ${force}`];
    case 'none-served':
      return [`lose access to the objects with ${force}`];
    case 'unchecked':
      return [`skip the check, and perhaps lose data, with ${force}`];
    case 'stored-version':
    case 'field-owners':
      return waysToMigrate(crd, intent);
    case 'version-in-use':
      return ['upgrade those releases to a newer API version'];
    case 'version-in-git':
      return [`change their apiVersion to ${refusal.to ?? 'another'} ${IN_GIT}`];
    case 'no-route':
      return ['first deploy a chart version that has both API versions'];
    case 'conversion':
      return ['make the conversion webhook answer'];
    default:
      return [];
  }
}

const remedies = (crds: readonly RefusedCrd[], intent: Intent): string[] => [
  ...new Set(crds.flatMap((crd) => crd.refusals.flatMap((refusal) => remediesFor(refusal, crd, intent)))),
];

/** Whether the correction of a refusal has to be applied by Flux. */
function needsFlux(refusal: Refusal): boolean {
  if (refusal.kind === 'loss') return refusal.loss.appliedByFlux;
  return refusal.kind === 'version-in-git' ? refusal.haveDependencies : refusal.kind === 'version-in-use';
}

const SET_NATIVE_SKIP = 'set spec.install.crds and spec.upgrade.crds to Skip';

function waysOut(found: readonly RefusedCrd<PlannedCrd>[], plan: Plan): string[] {
  const { intent } = plan;
  const exclude = found.every((crd) => isSafeToExclude(crd, plan)) ? ['name the CRD in crds.exclude'] : [];
  const ways = [...remedies(found, intent), ...exclude];
  const holding = found.filter(holdsRelease);
  if (holding.length === 0) return [...ways, 'use another chart version'];
  if (holding.every((crd) => isLiftedByNativeSkip(crd, intent))) return [SET_NATIVE_SKIP, ...ways];
  // Flux applies nothing that depends on a held release, so the first way out must then work without the release.
  return found.some(({ refusals }) => refusals.some(needsFlux))
    ? ['revert the chart, let Flux apply the corrected objects, and upgrade again', ...ways]
    : [...ways, 'use another chart version'];
}

/** Describes the first `most` CRDs and refusals, and beyond those the first refusal that each remedy refers to. */
function describeAll(crds: readonly RefusedCrd[], intent: Intent, most: number): string {
  const explained = new Set<string>();
  const described = crds.flatMap((crd, crdIndex) => {
    const { name, refusals } = crd;
    const shown = refusals.filter((refusal, index) => {
      const remedy = remediesFor(refusal, crd, intent).join();
      const isNewRemedy = remedy !== '' && !explained.has(remedy);
      explained.add(remedy);
      return isNewRemedy || (crdIndex < most && index < most);
    });
    const more = refusals.length > shown.length ? [`and ${refusals.length - shown.length} more`] : [];
    return shown.length > 0 ? [`${name}: ${[...shown.map(describeRefusal), ...more].join('; ')}`] : [];
  });
  return sentencesOn(described, Infinity, crds.length);
}

/** Whether the sidecar has already written the live CRD from this chart version, which Helm has yet to deploy. */
const isWrittenAhead = ({ owner, live }: JudgedCrd, { newVersion, chart }: Intent): boolean =>
  newVersion && owner.kind === 'self' && live !== undefined && stampOf(live.metadata)?.version === chart.version;

/** A large set is written without a dry run, so the API server may reject one CRD after it has accepted others. */
function consequence({ kind, crds, intent }: Plan): string {
  if (kind !== 'hold') return 'The live CRDs are kept, and the release goes on.';
  const written = crds.filter((crd) => isWrittenAhead(crd, intent));
  return written.length > 0 ? `Already written, with no field removed: ${namesOf(written, 3)}.` : 'No CRD was changed.';
}

/** The message that names the missing RBAC permission, if that is why the CRD's write was rejected. */
export function grantFor({ verdict }: PlannedCrd): string | undefined {
  const [first] = verdict.action === 'refuse' ? verdict.refusals : [];
  return first?.kind === 'rejected' ? missingGrant(first.message)?.message : undefined;
}

function deniedByRbac({ crds }: Plan): Report[] {
  const grant = crds.map(grantFor).find(Boolean);
  return grant ? [report('CRDApplyFailed', grant, { holds: crds.filter(grantFor).some(holdsRelease) })] : [];
}

function refusedChanges(plan: Plan): Report[] {
  const { crds, intent } = plan;
  const found = withRefusals(crds, (crd) =>
    crd.verdict.action === 'refuse' && !grantFor(crd) ? crd.verdict.refusals : [],
  );
  const state = [intent.chart, stateOf(found)];
  const causes = [state, ...kustomizationsIn(found)];
  const write = (most: number): string =>
    `${describeAll(found, intent, most)}. This comes with ${chartOf(intent)}. ${consequence(plan)} Ways out: ${waysOut(found, plan).join('; ')}.`;
  const holds = found.some(holdsRelease);
  return reportOn(found, 'CRDChangeRefused', write, { holds, state: causes.length > 1 ? causes : state, causes });
}

function unchecked(plan: Plan): Report[] {
  const { crds, intent } = plan;
  const found = crds.flatMap((crd) => (crd.verdict.action === 'unchecked' ? { ...crd, ...crd.verdict } : []));
  const holds = found.some(holdsRelease);
  const causes = found.map(({ name, failure }) => `${name} may lose data with ${chartOf(intent)}, and ${failure}`);
  const wayOut = found.every((crd) => isLiftedByNativeSkip(crd, intent))
    ? ` To keep the live CRD, ${SET_NATIVE_SKIP}.`
    : ` To go on, and perhaps lose data, set ${forceFor(intent)} ${IN_GIT}.`;
  const write = (most: number): string => `${sentencesOn(causes, most)}. ${consequence(plan)}${holds ? wayOut : ''}`;
  return reportOn(found, 'CRDNotCompared', write, { holds, state: [intent.chart, found.map(({ name }) => name)] });
}

const stablePartOfKept = (refusal: Refusal): unknown => ('message' in refusal ? refusal.kind : stablePartOf(refusal));

/** A field is one cause, in however many API versions it is found. */
const causeOfKept = (refusal: Refusal): unknown =>
  refusal.kind === 'loss' ? withoutVersion(refusal.loss.path) : stablePartOfKept(refusal);

/** The guard has a warning of its own for a field that it keeps. */
const isKeptByGuard = ({ guarded }: JudgedCrd, refusal: Refusal): boolean =>
  guarded === true && refusal.kind === 'loss' && refusal.loss.cause === 'removed';

/**
 * Reports what the CRD keeps because it is in use. Fields in use get a warning of their own, so that they are not named again when
 * the reasons for keeping a version change.
 */
function keptByNarrowing({ kind, crds, intent }: Plan): Report[] {
  const all = withRefusals(crds, (crd) => {
    const keptAhead = kind === 'steps' ? crd.keptForGit.map((loss) => ({ kind: 'loss', loss }) as const) : [];
    const hasGuardWarned = hasKeptFields(crd.live?.metadata);
    return [...crd.kept, ...keptAhead].filter((refusal) => !(hasGuardWarned && isKeptByGuard(crd, refusal)));
  });
  const fields = withRefusals(all, ({ refusals }) => refusals.filter((refusal) => refusal.kind === 'loss'));
  const others = withRefusals(all, ({ refusals }) => refusals.filter((refusal) => refusal.kind !== 'loss'));
  return [fields, others].flatMap((found) => {
    const write = (most: number): string =>
      `${describeAll(found, intent, most)}. The CRD keeps what is still needed, and the release goes on. What to do: ${remedies(found, intent).join('; ')}.`;
    const causes = found.flatMap(({ name, refusals }) => refusals.map((refusal) => [name, causeOfKept(refusal)]));
    return reportOn(found, 'CRDChangeRefused', write, {
      state: stateOf(found, stablePartOfKept),
      causes: [...causes, ...kustomizationsIn(found)],
      formerState: stateOf(all, stablePartOfKept),
    });
  });
}

/** Warns of data that an excluded CRD will lose. The release is not held, because the user chose to exclude the CRD. */
function excludedButApplied({ kind, excluded, intent }: Plan): Report[] {
  const losing = withRefusals(kind === 'steps' ? excluded : [], (crd) =>
    harmTo(crd.objects).filter((refusal) => refusal.kind === 'loss' && !isKeptByGuard(crd, refusal)),
  );
  // A chart may hold several copies of one CRD.
  const found = [...new Map(losing.map((crd) => [crd.name, crd])).values()];
  const write = (most: number): string =>
    `${describeAll(found, intent, most)}. crds.exclude does not stop Helm or a hook from applying the copy in ${chartOf(intent)}, and the release goes on. Each object will lose that data at its next write.`;
  return reportOn(found, 'CRDChangeRisky', write, { state: [intent.chart, stateOf(found)] });
}

const describeAccepted = (refusal: Refusal): string =>
  refusal.kind === 'loss'
    ? describeLoss(refusal.loss)
    : `${describeRefusal(refusal)}, but crds.force allows the change`;

/** Records what `crds.force` lets go. Helm's revision is part of the id, so a return to the chart version is recorded too. */
export function acceptedLosses({ kind, crds, intent }: Plan): Report[] {
  const found = crds.filter(({ accepted }) => kind === 'steps' && accepted.length > 0);
  const causes = found.flatMap(({ name, accepted }) =>
    accepted.map((refusal) => ['accepted', intent.revision, name, causeOfKept(refusal)]),
  );
  const losses = found.map(
    ({ name, accepted }) => `${name}: ${listOf(accepted.map(describeAccepted), MOST_CRDS, '; ')}`,
  );
  const message = `Objects lose data with ${chartOf(intent)}. ${sentencesOn(losses, MOST_CRDS)}. Remove crds.force ${IN_GIT} once the upgrade is done.`;
  return reportOn(found, 'CRDChangeRisky', () => message, { state: causes, causes });
}

export const refusalReports = (plan: Plan): Report[] =>
  [refusedChanges, keptByNarrowing, acceptedLosses, excludedButApplied, deniedByRbac, unchecked].flatMap((reports) =>
    reports(plan),
  );
