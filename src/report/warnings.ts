// The warnings that apply to a release until something changes. e2e/sidecar/remedies.test.ts tries each remedy.
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { isSkip, isWrite, skip, type SkipCause } from '../plan/verdict.ts';
import { leftBehindReports } from './left-behind.ts';
import { refusalReports } from './refusals.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import {
  brief,
  chartOf,
  CORRECT_THEM,
  describeSkip,
  describeValidity,
  forceFor,
  IN_GIT,
  lackingOf,
  listOf,
  missingGrant,
  sentencesOn,
} from './wording.ts';

// The id of a warning is a hash of its lists, cut to these lengths, and often of its text too. HelmReleases have those
// ids stored, so a change to a length or a text makes the sidecar repeat the warning.
const ID_CAUSES = 5;
const ID_ITEMS = 12;
const ID_NAMES = 50;

const namesOf = (crds: readonly PlannedCrd[], most: number): string =>
  listOf(
    crds.map(({ name }) => name),
    most,
  );
const skipped = ({ crds }: Plan, why: SkipCause): PlannedCrd[] => crds.filter(({ verdict }) => isSkip(verdict, why));
const isBehind = (crd: PlannedCrd): boolean => !crd.exists || lackingOf(crd).length > 0;
const describeLack = (crd: PlannedCrd, most: number): string =>
  crd.exists ? `${crd.name} lacks ${listOf(lackingOf(crd), most)}` : `${crd.name} is missing`;

function outdated(plan: Plan): Report[] {
  const found = skipped(plan, 'policy').filter(isBehind);
  const stale = (most: number): string[] => found.map((crd) => describeLack(crd, most));
  const fix = `To fix it, set the annotation crds.policy: CreateReplace ${IN_GIT}`;
  const write = (most: number): string =>
    `The cluster is behind ${chartOf(plan.intent)}: ${listOf(stale(most), most, '; ')}. ${fix}.`;
  return unlessEmpty(found, () => report('CRDOutdated', brief(write), { state: stale(ID_ITEMS) }));
}

function ownedElsewhere(plan: Plan): Report[] {
  const found = skipped(plan, 'owner')
    .filter(isBehind)
    .filter(({ owner }) => !(owner.kind === 'other' && owner.isUpgrading));
  const stale = (most: number): string[] =>
    found.map((crd) => `${describeLack(crd, most)}, and ${describeSkip(crd, '')}`);
  const takeOver =
    plan.intent.policy === 'CreateReplace' && !found.some(({ owner }) => owner.kind === 'other' && owner.forces)
      ? `. Or take the CRD over with ${forceFor(plan.intent)} ${IN_GIT}, and lose the data in any field that this chart lacks`
      : '';
  const write = (most: number): string =>
    `Left alone: ${listOf(stale(most), most, '; ')}. Upgrade the owner${takeOver}.`;
  return unlessEmpty(found, () => report('CRDOwnedElsewhere', brief(write), { state: stale(ID_ITEMS) }));
}

function downgraded({ crds, intent }: Plan): Report[] {
  const removed = ({ changes }: PlannedCrd): string[] =>
    changes.filter(({ kind }) => kind === 'removed').map(({ path }) => path);
  const found = crds
    .filter(
      ({ templated, owner, verdict }) => templated && owner.kind === 'other' && isSkip(verdict, 'checked', 'owner'),
    )
    .filter((crd) => removed(crd).length > 0);
  const describe = (most: number): string[] =>
    found.map(
      (crd) =>
        `${crd.name} (${describeSkip({ ...crd, verdict: skip('owner') }, '')}) loses ${listOf(removed(crd), most)}`,
    );
  const write = (most: number): string =>
    `Helm replaces a CRD by the older copy in ${chartOf(intent)}: ${listOf(describe(most), most, '; ')}. No stored value is lost. Use a chart version that has those fields.`;
  return unlessEmpty(found, () => report('CRDChangeRisky', brief(write), { state: describe(ID_ITEMS) }));
}

/** Warns of stricter validation in the CRDs that Helm applies. The sidecar's own writes are reported in applied.ts. */
function stricter({ kind, crds, intent }: Plan): Report[] {
  const found = crds.filter(
    ({ verdict, validity }) =>
      kind === 'steps' && !isWrite(verdict) && verdict.action !== 'migrate' && describeValidity(validity).length > 0,
  );
  const write = (most: number): string => {
    const effects = found.map(({ name, validity }) => `${name}: ${listOf(describeValidity(validity), most, '; ')}`);
    return `Helm applies CRDs from ${chartOf(intent)}, and they are worth a look. ${sentencesOn(effects, most)}. ${CORRECT_THEM}.`;
  };
  return unlessEmpty(found, () =>
    report('CRDChangeRisky', brief(write), { state: found.map(({ copyDigest }) => copyDigest) }),
  );
}

function olderCopies(plan: Plan): Report[] {
  const older = skipped(plan, 'older');
  const extra = (crd: PlannedCrd): string[] =>
    crd.changes.flatMap(({ kind, path, values }) =>
      values === 'fewer' ? [`more values of ${path}`] : /removed$|unserved|pruned/.test(kind) ? [path] : [],
    );
  const kept = (most: number): string[] =>
    older.map((crd) => `${crd.name} (it has ${listOf([...new Set(extra(crd))], most)})`);
  const write = (most: number): string =>
    `Skipped, because the copy in ${chartOf(plan.intent)} is older than the live CRD, which is kept: ${listOf(kept(most), most)}.`;
  return unlessEmpty(older, () =>
    report('CRDsApplied', brief(write), { state: kept(3), causes: older.map(({ name }) => name) }),
  );
}

function notPostRendered(plan: Plan): Report[] {
  const found = skipped(plan, 'post-renderer');
  const write = (most: number): string =>
    `spec.postRenderers may patch the templated ${namesOf(found, most)}, and flux-crds cannot run kustomize with those patches. These CRDs are left to Helm, and only the unpatched copy is checked for data loss. Check the patches and --kustomize-binary.`;
  return unlessEmpty(found, () => report('CRDNotCompared', brief(write), { state: write(ID_NAMES) }));
}

function notRendered(plan: Plan): Report[] {
  const lookedUp = skipped(plan, 'lookup');
  const causes = (most: number): string[] => [
    ...plan.renderFailures.map(({ message }) => message),
    ...(lookedUp.length > 0
      ? [`The chart renders ${namesOf(lookedUp, most)} by what lookup finds in the cluster`]
      : []),
  ];
  const effect =
    'flux-crds renders without access to the cluster, so Helm may fare otherwise. It goes ahead, and this is not checked for data loss';
  const write = (most: number, names = most): string => `${listOf(causes(names), most, '. ')}. ${effect}.`;
  return unlessEmpty(causes(1), () =>
    report(
      'CRDNotCompared',
      brief((most) => write(most)),
      { state: write(ID_CAUSES, ID_NAMES) },
    ),
  );
}

function terminating(plan: Plan): Report[] {
  const found = skipped(plan, 'stuck');
  const write = (most: number): string =>
    `CRD ${namesOf(found, most)} is being deleted, and can be created again only when its objects are gone. If that does not happen, look for finalizers on them. The release goes on.`;
  const message = brief((most) => `${write(most)} Copy the objects before you remove a finalizer, or you lose them.`);
  return unlessEmpty(found, () => report('CRDApplyFailed', message, { state: write(ID_NAMES) }));
}

export function refusedStepsReport(steps: readonly { name: string; message: string }[]): Report[] {
  const causes = steps.map(
    ({ name, message }) => missingGrant(message)?.message ?? `${name}: ${message.slice(0, 600)}`,
  );
  const write = (most: number): string =>
    `The release goes on, but a write was refused. ${listOf([...new Set(causes)].sort(), most, '; ')}`;
  return unlessEmpty(steps, () => report('CRDApplyFailed', brief(write), { state: write(ID_CAUSES) }));
}

export function foughtOverReport(names: readonly string[]): Report[] {
  const write = (most: number): string =>
    `Something else keeps changing or deleting ${listOf(names, most)}, so it is restored less and less often. Its managedFields tell who. Stop that. Or name the CRD in crds.exclude ${IN_GIT}, and lose the data in whatever the other removes.`;
  return unlessEmpty(names, () => report('CRDApplyFailed', brief(write), { state: names }));
}

function chartProblems({ leftOut }: Plan): Report[] {
  const others = [
    ...new Set(leftOut.filter(({ status }) => status === 'other-kind').map(({ kind, name }) => `${kind}/${name}`)),
  ];
  const copies = leftOut
    .filter(({ status }) => status === 'conflicting')
    .map(({ name, file, reason }) => `${name} in ${file} ${reason}`);
  const notCrds = (most: number): string =>
    `The chart's crds/ holds objects that are not CRDs, and they are not applied: ${listOf(others, most)}.`;
  const differing = (most: number): string => `The chart has differing copies of a CRD: ${listOf(copies, most, '; ')}.`;
  return [
    ...unlessEmpty(others, () => report('CRDChangeRisky', brief(notCrds), { state: notCrds(ID_ITEMS) })),
    ...unlessEmpty(copies, () => report('CRDChangeRisky', brief(differing), { state: differing(ID_ITEMS) })),
  ];
}

/** Asks for native Skip in `fields`, for the sake of `crds`. The release is held if anything is `overwrittenByFlux`. */
export function fluxCrdPolicyReport(
  fields: readonly string[],
  crds: readonly string[],
  overwrittenByFlux: readonly string[],
): Report[] {
  const say = (effect: string): string =>
    `Set ${fields.join(' and ')} to Skip, as the component kustomize/releases does. helm-controller's own CRD handling is on, and ${effect}.`;
  const overwriting = (names: readonly string[], most: number): string =>
    say(`it would overwrite what flux-crds withholds (${listOf(names, most)})`);
  const holds = overwrittenByFlux.length > 0;
  const message = brief((most) =>
    holds
      ? overwriting(crds, most)
      : say(`it writes the chart's copy of ${listOf(crds, most)}, which flux-crds would not`),
  );
  const options = holds
    ? { holds, state: overwriting(overwrittenByFlux, ID_ITEMS) }
    : { state: crds, causes: crds, formerState: say('it applies crds/ too, without these checks') };
  return unlessEmpty(crds, () => report('CRDConfigInvalid', message, options));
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
    chartProblems,
  ].flatMap((reports) => reports(plan));
}
