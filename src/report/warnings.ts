// The warnings that apply to a release until something changes. e2e/sidecar/remedies.test.ts tries each remedy.
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { isSkip, isWrite, type SkipCause } from '../plan/verdict.ts';
import { leftBehindReports } from './left-behind.ts';
import { refusalReports } from './refusals.ts';
import { reportOn, type Report } from './report.ts';
import {
  chartOf,
  describeOwner,
  describeValidity,
  forceFor,
  IN_GIT,
  lackingOf,
  listOf,
  missingGrant,
  namesOf,
  remedyForInvalid,
  sentencesOn,
} from './wording.ts';

// The id of a warning is a hash of its lists, cut to these lengths, and often of its text too. HelmReleases have those
// ids stored, so a change to a length or a text makes the sidecar repeat the warning.
const ID_CAUSES = 5;
const ID_ITEMS = 12;
const ID_NAMES = 50;

const skipped = ({ crds }: Plan, ...causes: SkipCause[]): PlannedCrd[] =>
  crds.filter(({ verdict }) => isSkip(verdict, ...causes));
const isBehind = (crd: PlannedCrd): boolean => !crd.live || lackingOf(crd).length > 0;
const describeLack = (crd: PlannedCrd, most: number): string =>
  crd.live ? `${crd.name} lacks ${listOf(lackingOf(crd), most)}` : `${crd.name} is missing`;

function outdated(plan: Plan): Report[] {
  const found = skipped(plan, 'policy').filter(isBehind);
  const stale = (most: number): string[] => found.map((crd) => describeLack(crd, most));
  const write = (most: number): string =>
    `The cluster is behind ${chartOf(plan.intent)}: ${listOf(stale(most), most, '; ')}. To fix it, set the annotation crds.policy: CreateReplace ${IN_GIT}.`;
  return reportOn(found, 'CRDOutdated', write, { state: stale(ID_ITEMS) });
}

function ownedElsewhere(plan: Plan): Report[] {
  const found = skipped(plan, 'owner')
    .filter(isBehind)
    .filter(({ owner }) => !(owner.kind === 'other' && owner.isUpgrading));
  const stale = (most: number): string[] => found.map((crd) => `${describeLack(crd, most)}, and ${describeOwner(crd)}`);
  const takeOver =
    plan.intent.policy === 'CreateReplace' && !found.some(({ owner }) => owner.kind === 'other' && owner.forces)
      ? `. Or take the CRD over with ${forceFor(plan.intent)} ${IN_GIT}, and lose the data in any field that this chart lacks`
      : '';
  const write = (most: number): string =>
    `Left alone: ${listOf(stale(most), most, '; ')}. Upgrade the owner${takeOver}.`;
  return reportOn(found, 'CRDOwnedElsewhere', write, { state: stale(ID_ITEMS) });
}

/** Warns that a templated copy takes unused fields out of another's CRD. A loss of values has a warning of its own. */
function downgraded(plan: Plan): Report[] {
  const removed = ({ changes }: PlannedCrd): string[] =>
    changes.filter(({ kind }) => kind === 'removed').map(({ path }) => path);
  const found = skipped(plan, 'checked', 'owner')
    .filter(({ templated, owner, accepted }) => templated && owner.kind === 'other' && accepted.length === 0)
    .filter((crd) => removed(crd).length > 0);
  const describe = (most: number): string[] =>
    found.map((crd) => `${crd.name} (${describeOwner(crd)}) loses ${listOf(removed(crd), most)}`);
  const write = (most: number): string =>
    `Helm replaces a CRD by the older copy in ${chartOf(plan.intent)}: ${listOf(describe(most), most, '; ')}. No stored value is lost. Use a chart version that has those fields.`;
  return reportOn(found, 'CRDChangeRisky', write, { state: describe(ID_ITEMS) });
}

/** Warns of stricter validation in the CRDs that Helm applies. The sidecar's own writes are reported in applied.ts. */
function stricter({ kind, crds, intent }: Plan): Report[] {
  const found = crds.filter(
    ({ verdict, validity }) =>
      kind === 'steps' && !isWrite(verdict) && verdict.action !== 'migrate' && describeValidity(validity).length > 0,
  );
  const write = (most: number): string => {
    const effects = found.map(({ name, validity }) => `${name}: ${listOf(describeValidity(validity), most, '; ')}`);
    return `Helm applies CRDs from ${chartOf(intent)}, and they are worth a look. ${sentencesOn(effects, most)}.${remedyForInvalid(found)}`;
  };
  return reportOn(found, 'CRDChangeRisky', write, { state: found.map(({ copyDigest }) => copyDigest) });
}

function olderCopies(plan: Plan): Report[] {
  const older = skipped(plan, 'older');
  const extra = (crd: PlannedCrd): string[] =>
    crd.changes.flatMap(({ kind, path, values }) => {
      if (values === 'fewer') return `more values of ${path}`;
      return ['removed', 'default-removed', 'unserved', 'pruned'].includes(kind) ? path : [];
    });
  const kept = (most: number): string[] =>
    older.map((crd) => `${crd.name} (it has ${listOf([...new Set(extra(crd))], most)})`);
  const write = (most: number): string =>
    `Skipped, because the copy in ${chartOf(plan.intent)} is older than the live CRD, which is kept: ${listOf(kept(most), most)}.`;
  return reportOn(older, 'CRDsApplied', write, { state: kept(3), causes: older.map(({ name }) => name) });
}

function notPostRendered(plan: Plan): Report[] {
  const found = skipped(plan, 'post-renderer');
  const write = (most: number): string =>
    `spec.postRenderers may patch the templated ${namesOf(found, most)}, and flux-crds cannot run kustomize with those patches. These CRDs are left to Helm, and only the unpatched copy is checked for data loss. Check the patches and --kustomize-binary.`;
  return reportOn(found, 'CRDNotCompared', write, { state: write(ID_NAMES) });
}

function notRendered(plan: Plan): Report[] {
  const lookedUp = skipped(plan, 'lookup');
  const causes = (most: number): string[] => [
    ...plan.renderFailures.map(({ message }) => message),
    ...(lookedUp.length > 0
      ? [`The chart renders ${namesOf(lookedUp, most)} by what lookup finds in the cluster`]
      : []),
  ];
  const write = (most: number, names = most): string =>
    `${listOf(causes(names), most, '. ')}. flux-crds renders without access to the cluster, so Helm may fare otherwise. It goes ahead, and this is not checked for data loss.`;
  return reportOn(causes(1), 'CRDNotCompared', write, { state: write(ID_CAUSES, ID_NAMES) });
}

function terminating(plan: Plan): Report[] {
  const found = skipped(plan, 'stuck');
  const describe = (most: number): string =>
    `CRD ${namesOf(found, most)} is being deleted, and can be created again only when its objects are gone. If that does not happen, look for finalizers on them. The release goes on.`;
  const write = (most: number): string =>
    `${describe(most)} Copy the objects before you remove a finalizer, or you lose them.`;
  return reportOn(found, 'CRDApplyFailed', write, { state: describe(ID_NAMES) });
}

export function refusedStepsReport(steps: readonly { name: string; message: string }[]): Report[] {
  const causes = steps.map(
    ({ name, message }) => missingGrant(message)?.message ?? `${name}: ${message.slice(0, 600)}`,
  );
  const write = (most: number): string =>
    `The release goes on, but a write was refused. ${listOf([...new Set(causes)].sort(), most, '; ')}`;
  return reportOn(steps, 'CRDApplyFailed', write, { state: write(ID_CAUSES) });
}

export function foughtOverReport(names: readonly string[]): Report[] {
  const write = (most: number): string =>
    `Something else keeps changing or deleting ${listOf(names, most)}, so it is restored less and less often. Its managedFields tell who. Stop that. Or name the CRD in crds.exclude ${IN_GIT}, and lose the data in whatever the other removes.`;
  return reportOn(names, 'CRDApplyFailed', write, { state: names });
}

function differingCopies({ leftOut }: Plan): Report[] {
  const copies = leftOut
    .filter(({ status }) => status === 'conflicting')
    .map(({ name, file, reason }) => `${name} in ${file} ${reason}`);
  const write = (most: number): string => `The chart has differing copies of a CRD: ${listOf(copies, most, '; ')}.`;
  return reportOn(copies, 'CRDChangeRisky', write, { state: write(ID_ITEMS) });
}

/** Warns of the objects in crds/ that are not CRDs, if nothing applies them. `fields` are those that lack native Skip. */
export function otherKindsReport({ leftOut, fluxAppliesOtherKinds }: Plan, fields: readonly string[]): Report[] {
  if (fluxAppliesOtherKinds && fields.length > 0) return [];
  const others = leftOut.filter(({ status }) => status === 'other-kind').map(({ kind, name }) => `${kind}/${name}`);
  const describe = (most: number): string =>
    `The chart's crds/ holds objects that are not CRDs, and they are not applied: ${listOf([...new Set(others)], most)}.`;
  const write = (most: number): string => `${describe(most)} Apply them yourself if the chart needs them.`;
  return reportOn(others, 'CRDChangeRisky', write, { state: describe(ID_ITEMS) });
}

/** Asks for native Skip in `fields`, and names the CRDs that need it. A hold names only those that cause it. */
export function nativeSkipReport({ needingNativeSkip }: Plan, fields: readonly string[]): Report[] {
  const ask = (effect: string): string =>
    `Set ${fields.join(' and ')} to Skip, as the component kustomize/releases does. helm-controller's own CRD handling is on, and ${effect}.`;
  const holding = needingNativeSkip.filter(({ holds }) => holds);
  const writeHold = (most: number): string =>
    ask(`it would overwrite what flux-crds withholds (${namesOf(holding, most)})`);
  if (holding.length > 0)
    return reportOn(holding, 'CRDConfigInvalid', writeHold, { holds: true, state: writeHold(ID_ITEMS) });

  const names = needingNativeSkip.map(({ name }) => name);
  const write = (most: number): string =>
    ask(`it writes the chart's copy of ${listOf(names, most)}, which flux-crds would not`);
  const formerState = ask('it applies crds/ too, without these checks');
  return reportOn(names, 'CRDConfigInvalid', write, { state: names, causes: names, formerState });
}

/** The warnings that follow from a plan. Each is sent once, however many reconciles find it. */
export function lastingReports(plan: Plan): Report[] {
  return [
    refusalReports,
    leftBehindReports,
    downgraded,
    stricter,
    outdated,
    ownedElsewhere,
    olderCopies,
    notPostRendered,
    notRendered,
    terminating,
    differingCopies,
  ].flatMap((reports) => reports(plan));
}
