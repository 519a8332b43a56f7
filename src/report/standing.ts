import { baseVersion } from '../flux/annotations.ts';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { isSkip, isWrite, skip, type SkipCause } from '../plan/verdict.ts';
import { refusalReports } from './refusals.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import {
  chartOf,
  CORRECT_THEM,
  describeSkip,
  describeValidity,
  IN_GIT,
  lackingOf,
  listOf,
  missingGrant,
  MOST_CRDS,
  MOST_NAMES,
} from './wording.ts';

const MOST_PATHS = 12;

const namesOf = (crds: readonly PlannedCrd[]): string =>
  listOf(
    crds.map(({ name }) => name),
    MOST_NAMES,
  );
const skipped = ({ crds }: Plan, why: SkipCause): PlannedCrd[] => crds.filter(({ verdict }) => isSkip(verdict, why));
/** What the cluster lacks of a CRD, or undefined if nothing. */
function shortfall(crd: PlannedCrd): string | undefined {
  const [{ name, exists }, paths] = [crd, lackingOf(crd)];
  if (!exists) return `${name} is missing`;
  return paths.length > 0 ? `${name} lacks ${listOf(paths, MOST_PATHS)}` : undefined;
}

function outdated(plan: Plan): Report[] {
  const stale = skipped(plan, 'policy').flatMap((crd) => shortfall(crd) ?? []);
  const fix = `To fix it, set the annotation crds.policy: CreateReplace ${IN_GIT}`;
  return unlessEmpty(stale, () =>
    report('CRDOutdated', `The cluster is behind ${chartOf(plan.intent)}: ${listOf(stale, MOST_CRDS, '; ')}. ${fix}.`, {
      state: stale,
    }),
  );
}

function ownedElsewhere(plan: Plan): Report[] {
  const stale = skipped(plan, 'owner').flatMap((crd) => {
    const lack = shortfall(crd);
    return lack ? [`${lack}, and ${describeSkip(crd, '')}`] : [];
  });
  const ways = `Upgrade the owner, or take the CRD over with the annotation crds.force: "${baseVersion(plan.intent.chart.version)}" ${IN_GIT}`;
  return unlessEmpty(stale, () =>
    report('CRDOwnedElsewhere', `Left alone: ${listOf(stale, MOST_CRDS, '; ')}. ${ways}.`, { state: stale }),
  );
}

function downgraded({ crds, intent }: Plan): Report[] {
  const found = crds.flatMap((crd) => {
    const lost = crd.changes.filter(({ kind }) => kind === 'removed').map(({ path }) => path);
    const replaces =
      crd.templated && crd.owner.kind === 'other' && isSkip(crd.verdict, 'checked', 'owner') && lost.length > 0;
    return replaces
      ? [`${crd.name} (${describeSkip({ ...crd, verdict: skip('owner') }, '')}) loses ${listOf(lost, MOST_PATHS)}`]
      : [];
  });
  const remedy =
    "No stored value is lost. Switch the CRDs of one chart off, or use a version that has the other's fields";
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRisky',
      `Helm replaces a CRD by the older copy in ${chartOf(intent)}: ${listOf(found, MOST_CRDS, '; ')}. ${remedy}.`,
    ),
  );
}

/** What we write ourselves is told with the write. */
function stricter({ kind, crds, intent }: Plan): Report[] {
  const found = crds.filter(
    ({ verdict, validity }) =>
      kind === 'steps' && !isWrite(verdict) && verdict.action !== 'migrate' && describeValidity(validity).length > 0,
  );
  const effects = found.map(({ name, validity }) => `${name}: ${listOf(describeValidity(validity), 6, '; ')}`);
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRisky',
      `Helm applies CRDs from ${chartOf(intent)}, and they are worth a look. ${listOf(effects, MOST_CRDS, '. ')}. ${CORRECT_THEM}.`,
      { state: found.map(({ copyDigest }) => copyDigest) },
    ),
  );
}

function leftAsTheyAre(plan: Plan): Report[] {
  const [older, patched] = [skipped(plan, 'older'), skipped(plan, 'post-renderer')];
  const extra = (crd: PlannedCrd): string[] =>
    crd.changes.flatMap(({ kind, path, values }) =>
      values === 'fewer' ? [`more values of ${path}`] : /removed$|unserved|pruned/.test(kind) ? [path] : [],
    );
  const kept = older.map((crd) => `${crd.name} (it has ${listOf([...new Set(extra(crd))], 3)})`);
  return [
    ...unlessEmpty(older, () =>
      report(
        'CRDsApplied',
        `Skipped, because the copy in ${chartOf(plan.intent)} is older than the live CRD, which is kept: ${listOf(kept, MOST_CRDS)}.`,
        { state: kept },
      ),
    ),
    ...unlessEmpty(patched, () =>
      report(
        'CRDNotCompared',
        `spec.postRenderers may patch the templated ${namesOf(patched)}, and flux-crds cannot run kustomize with those patches. These CRDs are left to Helm, and only the unpatched copy is checked for data loss. Check the patches and --kustomize-binary, or name the CRDs in crds.exclude ${IN_GIT}.`,
      ),
    ),
  ];
}

function notRendered(plan: Plan): Report[] {
  const lookedUp = skipped(plan, 'lookup');
  const causes = [
    ...plan.renderFailures.map(({ message }) => message),
    ...(lookedUp.length > 0 ? [`The chart renders ${namesOf(lookedUp)} by what lookup finds in the cluster`] : []),
  ];
  const effect =
    'flux-crds renders without access to the cluster, so Helm may fare otherwise. It goes ahead, and this is not checked for data loss';
  return unlessEmpty(causes, () => report('CRDNotCompared', `${listOf(causes, 5, '. ')}. ${effect}.`));
}

function terminating(plan: Plan): Report[] {
  const found = skipped(plan, 'stuck');
  const remedy =
    'can be created again only when its objects are gone. If that does not happen, look for finalizers on them';
  return unlessEmpty(found, () =>
    report('CRDApplyFailed', `CRD ${namesOf(found)} is being deleted, and ${remedy}. The release goes on.`),
  );
}

export function refusedStepsReport(steps: readonly { name: string; message: string }[]): Report[] {
  const causes = steps.map(
    ({ name, message }) => missingGrant(message)?.message ?? `${name}: ${message.slice(0, 600)}`,
  );
  const text = listOf([...new Set(causes)].sort(), 5, '; ');
  return unlessEmpty(steps, () => report('CRDApplyFailed', `The release goes on, but a write was refused. ${text}`));
}

export function contestReport(names: readonly string[]): Report[] {
  return unlessEmpty(names, () =>
    report(
      'CRDApplyFailed',
      `Something else keeps changing or deleting ${listOf(names, MOST_NAMES)}, so it is restored less and less often. Its managedFields tell who. Stop that, or name the CRD in crds.exclude ${IN_GIT}.`,
    ),
  );
}

function chartOddities({ leftOut }: Plan): Report[] {
  const others = [
    ...new Set(leftOut.filter(({ status }) => status === 'other-kind').map(({ kind, name }) => `${kind}/${name}`)),
  ];
  const copies = leftOut
    .filter(({ status }) => status === 'conflicting')
    .map(({ name, file, reason }) => `${name} in ${file} ${reason}`);
  return [
    ...unlessEmpty(others, () =>
      report(
        'CRDChangeRisky',
        `The chart's crds/ holds objects that are not CRDs, and they are not applied: ${listOf(others, MOST_CRDS)}.`,
      ),
    ),
    ...unlessEmpty(copies, () =>
      report('CRDChangeRisky', `The chart has differing copies of a CRD: ${listOf(copies, MOST_CRDS, '; ')}.`),
    ),
  ];
}

export function nativePolicyReport(fields: readonly string[], undercut: readonly string[]): Report[] {
  const effect =
    undercut.length > 0
      ? `it would overwrite what flux-crds withholds (${listOf(undercut, MOST_CRDS)})`
      : 'it applies crds/ too, without these checks';
  return unlessEmpty(fields, () =>
    report(
      'CRDConfigInvalid',
      `Set ${fields.join(' and ')} to Skip, as the component kustomize/releases does. helm-controller's own CRD handling is on, and ${effect}.`,
      {
        holds: undercut.length > 0,
      },
    ),
  );
}

/** What stays true until something changes. Each is said once. */
export function standingReports(plan: Plan): Report[] {
  return [
    refusalReports,
    downgraded,
    stricter,
    outdated,
    ownedElsewhere,
    leftAsTheyAre,
    notRendered,
    terminating,
    chartOddities,
  ].flatMap((reports) => reports(plan));
}
