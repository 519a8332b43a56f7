import { lacking } from '../../crd/compare.ts';
import { pathOf } from '../../crd/diff.ts';
import { isWrite } from '../../crd/plan.ts';
import type { Refusal, Situation } from '../../crd/verdict.ts';
import { baseVersion } from '../../flux/annotations.ts';
import type { Reason } from '../../flux/events.ts';
import { digestOf } from '../../json.ts';
import type { Assessed } from '../plan/assess.ts';
import type { Plan } from '../plan/planner.ts';
import { describeRefusal, describeSkip, IN_GIT, listOf, MIGRATION_DOC, pathsOf, risksOf } from './wording.ts';

export interface Report {
  readonly reason: Reason;
  readonly message: string;
  /** The same for as long as the state is, although counts in the message may move. */
  readonly id: string;
  /** It is why the release is held. */
  readonly holds?: boolean;
}

export function report(
  reason: Reason,
  message: string,
  { holds = false, state = message }: { holds?: boolean; state?: unknown } = {},
): Report {
  return { reason, message, holds, id: digestOf([reason, state, holds]).slice(0, 8) };
}

const MOST_NAMES = 50;
const MOST_CRDS = 12;
const MOST_PATHS = 12;

const chartOf = ({ chart }: Situation): string => `chart ${chart.name} ${chart.version}`;
const namesOf = (crds: readonly Assessed[]): string =>
  listOf(
    crds.map(({ name }) => name),
    MOST_NAMES,
  );
const skipped = ({ crds }: Plan, why: string): Assessed[] =>
  crds.filter(({ verdict }) => verdict.action === 'skip' && verdict.why === why);
const unlessEmpty = (items: readonly unknown[], make: () => Report): Report[] => (items.length > 0 ? [make()] : []);

/** What the cluster lacks of a CRD, or undefined if nothing. */
export function shortfall({ name, subject: { live } }: Assessed): string | undefined {
  if (!live) return `${name} is missing`;
  const paths = pathsOf(lacking(live.final));
  return paths.length > 0 ? `${name} lacks ${listOf(paths, MOST_PATHS)}` : undefined;
}

function outdated(plan: Plan): Report[] {
  const stale = skipped(plan, 'policy').flatMap((crd) => shortfall(crd) ?? []);
  const fix = `To fix it, set the annotation crds.policy: CreateReplace ${IN_GIT}`;
  return unlessEmpty(stale, () =>
    report(
      'CRDOutdated',
      `The cluster is behind ${chartOf(plan.situation)}: ${listOf(stale, MOST_CRDS, '; ')}. ${fix}.`,
      { state: stale },
    ),
  );
}

function ownedElsewhere(plan: Plan): Report[] {
  const stale = skipped(plan, 'owner').flatMap((crd) => {
    const lack = shortfall(crd);
    return lack ? [`${lack}, and ${describeSkip(crd, '')}`] : [];
  });
  const ways = `Upgrade the owner, or take the CRD over with the annotation crds.force: "${baseVersion(plan.situation.chart.version)}" ${IN_GIT}`;
  return unlessEmpty(stale, () =>
    report('CRDOwnedElsewhere', `Left alone: ${listOf(stale, MOST_CRDS, '; ')}. ${ways}.`, { state: stale }),
  );
}

function waysOut(refusals: readonly Refusal[], { chart }: Situation): string {
  const has = (...kinds: Refusal['kind'][]): boolean => refusals.some(({ kind }) => kinds.includes(kind));
  const ways = [
    ...(has('loss', 'none-served')
      ? [
          'change or delete those objects',
          `accept the loss with the annotation crds.force: "${baseVersion(chart.version)}"`,
        ]
      : []),
    ...(has('stored-version') ? [`migrate the stored objects as ${MIGRATION_DOC} of flux-crds describes`] : []),
    'use another chart version',
    'or name the CRD in crds.exclude',
  ];
  return `Ways out: ${ways.join('; ')}. Set annotations ${IN_GIT}.`;
}

const consequence = (holds: boolean): string =>
  holds ? 'No CRD was changed.' : 'The live CRDs are kept, and the release goes on.';

function refused({ crds, situation }: Plan): Report[] {
  const found = crds.flatMap(({ name, verdict }) => (verdict.action === 'refuse' ? [{ name, ...verdict }] : []));
  const holds = found.some((crd) => crd.holds);
  const causes = found.map(({ name, refusals }) => `${name}: ${listOf(refusals.map(describeRefusal), 5, '; ')}`);
  const state = [
    situation.chart,
    found.map(({ name, refusals }) => [
      name,
      refusals.map((refusal) => (refusal.kind === 'loss' ? refusal.loss.path : refusal)),
    ]),
  ];
  const ways = (): string =>
    waysOut(
      found.flatMap(({ refusals }) => refusals),
      situation,
    );
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRefused',
      `${listOf(causes, 5, '. ')}. This comes with ${chartOf(situation)}. ${consequence(holds)} ${ways()}`,
      { holds, state },
    ),
  );
}

function unchecked({ crds, situation }: Plan): Report[] {
  const found = crds.flatMap(({ name, verdict }) => (verdict.action === 'unchecked' ? [{ name, ...verdict }] : []));
  const holds = found.some((crd) => crd.holds);
  const causes = found.map(({ name, failure }) => `${name} may lose data with ${chartOf(situation)}, and ${failure}`);
  return unlessEmpty(found, () =>
    report('CRDNotCompared', `${listOf(causes, 5, '. ')}. ${consequence(holds)}`, {
      holds,
      state: [situation.chart, found.map(({ name }) => name)],
    }),
  );
}

function leftAsTheyAre(plan: Plan): Report[] {
  const [older, patched] = [skipped(plan, 'older'), skipped(plan, 'post-renderer')];
  const extra = (crd: Assessed): string[] =>
    (crd.subject.live?.final.changes ?? []).filter(({ kind }) => /removed$|unserved|pruned/.test(kind)).map(pathOf);
  const kept = older.map((crd) => `${crd.name} (it has ${listOf([...new Set(extra(crd))], 3)})`);
  return [
    ...unlessEmpty(older, () =>
      report(
        'CRDsApplied',
        `Skipped, because the copy in ${chartOf(plan.situation)} is older than the live CRD, which is kept: ${listOf(kept, MOST_CRDS)}.`,
        { state: kept },
      ),
    ),
    ...unlessEmpty(patched, () =>
      report(
        'CRDNotCompared',
        `spec.postRenderers may patch the templated ${namesOf(patched)}, and flux-crds cannot apply those patches. These CRDs are left to Helm, and only the unpatched copy is checked for data loss. Narrow the patch's target, or name them in crds.exclude ${IN_GIT}.`,
      ),
    ),
  ];
}

export function contestReport(names: readonly string[]): Report {
  return report(
    'CRDApplyFailed',
    `Something else keeps changing or deleting ${listOf(names, MOST_NAMES)}, so it is restored less and less often. Its managedFields tell who. Stop that, or name the CRD in crds.exclude ${IN_GIT}.`,
  );
}

function chartOddities({ entries }: Plan): Report[] {
  const others = [
    ...new Set(
      entries
        .filter(({ status }) => status === 'other-kind')
        .map(({ manifest }) => `${manifest.kind}/${manifest.name}`),
    ),
  ];
  const copies = entries
    .filter(({ status }) => status === 'conflicting')
    .map(({ manifest, file, reason }) => `${manifest.name} in ${file} ${reason}`);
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
  return [refused, unchecked, outdated, ownedElsewhere, leftAsTheyAre, chartOddities].flatMap((reports) =>
    reports(plan),
  );
}

function skippedList({ entries, crds, situation }: Plan): string[] {
  const applied = new Set(crds.map(({ name }) => name));
  const left = entries.filter(
    ({ status, manifest }) => ['disabled', 'excluded', 'hook'].includes(status) && !applied.has(manifest.name),
  );
  const all = [
    ...left.map(({ manifest, reason }) => ({ name: manifest.name, reason })),
    ...crds
      .filter(({ verdict }) => verdict.action === 'skip')
      .map((crd) => ({ name: crd.name, reason: describeSkip(crd, situation.policy) })),
  ];
  return [...Map.groupBy(all, ({ reason }) => reason)].map(
    ([reason, group]) => `${listOf([...new Set(group.map(({ name }) => name))], MOST_CRDS)} (${reason})`,
  );
}

/** What has just been done. */
export function writeReports(plan: Plan, written: readonly Assessed[]): Report[] {
  const sorted = written.toSorted((a, b) => a.name.localeCompare(b.name));
  const restored = sorted.filter(({ verdict }) => isWrite(verdict) && verdict.drift);
  const changed = sorted.filter((crd) => !restored.includes(crd));
  const verbOf = ({ verdict, subject }: Assessed): string =>
    verdict.action === 'create'
      ? 'created'
      : verdict.action === 'relabel' && subject.live?.owner.kind !== 'self'
        ? 'adopted'
        : 'upgraded';
  const parts = [
    ...[...Map.groupBy(changed, verbOf)].map(([verb, crds]) => `${verb} ${namesOf(crds)}`),
    ...changed.flatMap(({ name, retiring }) =>
      retiring.length > 0 ? [`${name} serves ${retiring.join(', ')} until the upgrade has succeeded`] : [],
    ),
    ...skippedList(plan).map((group) => `skipped ${group}`),
  ];
  const risks = changed.flatMap((crd) =>
    risksOf(crd).length > 0 ? [`${crd.name}: ${listOf(risksOf(crd), 6, '; ')}`] : [],
  );
  const restores = restored.map(
    ({ name, verdict }) => `${name} (${verdict.action === 'create' ? 'deleted' : 'edited'})`,
  );
  const chart = chartOf(plan.situation);
  return [
    ...unlessEmpty(changed, () => report('CRDsApplied', `CRDs of ${chart}: ${parts.join('; ')}.`)),
    ...unlessEmpty(risks, () =>
      report('CRDChangeRisky', `Applied from ${chart}, but worth a look. ${listOf(risks, MOST_CRDS, '. ')}.`),
    ),
    ...unlessEmpty(restores, () =>
      report('CRDDriftCorrected', `Restored from ${chart}: ${listOf(restores, MOST_NAMES)}.`),
    ),
  ];
}
