// The reports on CRD changes that are refused, with their remedies. e2e/sidecar/remedies.test.ts tries each remedy.
import { withoutVersion } from '../crd/schema.ts';
import type { Intent } from '../plan/intent.ts';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import type { Refusal } from '../plan/verdict.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import {
  brief,
  chartOf,
  describeLoss,
  describeRefusal,
  forceFor,
  IN_GIT,
  kustomizationCauses,
  listOf,
  missingGrant,
  MOST_CRDS,
  sentencesOn,
  stablePartOf,
} from './wording.ts';

interface RefusedCrd {
  readonly name: string;
  readonly refusals: readonly Refusal[];
}

/**
 * Flux applies nothing that depends on a held release. So where the correction has to come through Flux, the first way
 * out is one that works without the release.
 */
const REVERT_FIRST = 'revert the chart, let Flux apply the corrected objects, and upgrade again';

function needsFlux(refusal: Refusal): boolean {
  if (refusal.kind === 'loss') return refusal.loss.appliedByFlux;
  return refusal.kind === 'version-in-git' ? refusal.haveDependencies : refusal.kind === 'version-in-use';
}

const kustomizationsIn = (crds: readonly RefusedCrd[]): unknown[] =>
  crds.flatMap(({ name, refusals }) => refusals.flatMap(kustomizationCauses).map((cause) => [name, cause]));

/** What the user can do about a refusal, short of giving up the chart's CRD. */
function remediesFor(refusal: Refusal, intent: Intent): string[] {
  const force = `${forceFor(intent)} ${IN_GIT}`;
  const byHand = 'run flux-crds migrate with the name of the CRD';
  const migrate = intent.migrates
    ? [byHand]
    : [`have the objects rewritten, unchanged, with crds.migrate: "true" ${IN_GIT}`, byHand];
  const byKind: Partial<Record<Refusal['kind'], string[]>> = {
    'none-served': [`lose access to the objects with ${force}`],
    unchecked: [`skip the check, and perhaps lose data, with ${force}`],
    'stored-version': migrate,
    'field-owners': migrate,
    'version-in-use': ['upgrade those releases to a newer API version'],
    'no-route': ['first deploy a chart version that has both API versions'],
    conversion: ['make the conversion webhook answer'],
  };
  if (refusal.kind === 'version-in-git') return [`change their apiVersion to ${refusal.to ?? 'another'} ${IN_GIT}`];
  if (refusal.kind !== 'loss') return byKind[refusal.kind] ?? [];
  return [`move that data elsewhere${refusal.loss.appliedByFlux ? ` ${IN_GIT}` : ''}`, `lose it with ${force}`];
}

function remedies(crds: readonly RefusedCrd[], intent: Intent, holds = false): string[] {
  const all = crds.flatMap(({ refusals }) => refusals);
  const ways = new Set(all.flatMap((refusal) => remediesFor(refusal, intent)));
  return [...(holds && all.some(needsFlux) ? [REVERT_FIRST] : []), ...ways];
}

/** Describes the first `most` CRDs and refusals, and beyond those the first refusal that each remedy refers to. */
function describeAll(crds: readonly RefusedCrd[], intent: Intent, most: number): string {
  const explained = new Set<string>();
  const described = crds.flatMap(({ name, refusals }, crdIndex) => {
    const shown = refusals.filter((refusal, index) => {
      const remedy = remediesFor(refusal, intent).join();
      const isNewRemedy = remedy !== '' && !explained.has(remedy);
      explained.add(remedy);
      return isNewRemedy || (crdIndex < most && index < most);
    });
    const more = refusals.length > shown.length ? [`and ${refusals.length - shown.length} more`] : [];
    return shown.length > 0 ? [`${name}: ${[...shown.map(describeRefusal), ...more].join('; ')}`] : [];
  });
  return sentencesOn(described, Infinity, crds.length);
}

/** A large set is written without a dry run, so the API server may reject one CRD after it has accepted others. */
function consequence(holds: boolean, crds: readonly PlannedCrd[]): string {
  if (!holds) return 'The live CRDs are kept, and the release goes on.';
  const written = crds.filter(({ isWrittenAhead }) => isWrittenAhead).map(({ name }) => name);
  return written.length > 0 ? `Already written, with no field removed: ${listOf(written, 3)}.` : 'No CRD was changed.';
}

/** The message that names the missing RBAC permission, if that is why the CRD's write was rejected. */
export function grantFor({ verdict }: PlannedCrd): string | undefined {
  const [first] = verdict.action === 'refuse' ? verdict.refusals : [];
  return first?.kind === 'rejected' ? missingGrant(first.message)?.message : undefined;
}

function deniedByRbac({ crds }: Plan): Report[] {
  const found = crds.filter(grantFor);
  const holds = found.some(({ verdict }) => verdict.action === 'refuse' && verdict.holds);
  return found.slice(0, 1).map((crd) => report('CRDApplyFailed', grantFor(crd) ?? '', { holds }));
}

function refusedChanges({ crds, intent }: Plan): Report[] {
  const found = crds.flatMap((crd) =>
    crd.verdict.action === 'refuse' && !grantFor(crd) ? [{ ...crd, ...crd.verdict }] : [],
  );
  const holds = found.some((crd) => crd.holds);
  const state = [intent.chart, found.map(({ name, refusals }) => [name, refusals.map(stablePartOf)])];
  const causes = [state, ...kustomizationsIn(found)];
  const exclude = found.every(({ excludable }) => excludable) ? ['name the CRD in crds.exclude'] : [];
  const ways = [...remedies(found, intent, holds), ...exclude];
  const waysOut = (ways.includes(REVERT_FIRST) ? ways : [...ways, 'use another chart version']).join('; ');
  const rest = `This comes with ${chartOf(intent)}. ${consequence(holds, crds)} Ways out: ${waysOut}.`;
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRefused',
      brief((most) => `${describeAll(found, intent, most)}. ${rest}`),
      { holds, state: causes.length > 1 ? causes : state, causes },
    ),
  );
}

const stablePartOfKept = (refusal: Refusal): unknown => ('message' in refusal ? refusal.kind : stablePartOf(refusal));

/** A field is one cause, in however many API versions it is found. */
const causeOfKept = (refusal: Refusal): unknown =>
  refusal.kind === 'loss' ? withoutVersion(refusal.loss.path) : stablePartOfKept(refusal);

function keptFor({ crds, kind }: Plan, isWanted: (refusal: Refusal) => boolean): RefusedCrd[] {
  const keptAhead = ({ keptForGit }: PlannedCrd): Refusal[] =>
    kind === 'steps' ? keptForGit.map((loss) => ({ kind: 'loss', loss })) : [];
  return crds
    .map((crd) => ({ name: crd.name, refusals: [...crd.kept, ...keptAhead(crd)].filter(isWanted) }))
    .filter(({ refusals }) => refusals.length > 0);
}

/**
 * Reports what the CRD keeps because it is in use. Fields in use get a warning of their own, so that they are not named again when
 * the reasons for keeping a version change.
 */
function keptByNarrowing(plan: Plan): Report[] {
  const stateOfAll = (crds: readonly RefusedCrd[]): unknown =>
    crds.map(({ name, refusals }) => [name, refusals.map(stablePartOfKept)]);
  const fields = keptFor(plan, ({ kind }) => kind === 'loss');
  const others = keptFor(plan, ({ kind }) => kind !== 'loss');
  return [fields, others].flatMap((found) => {
    const waysOut = remedies(found, plan.intent).join('; ');
    const rest = `The CRD keeps what is still needed, and the release goes on. What to do: ${waysOut}.`;
    return unlessEmpty(found, () =>
      report(
        'CRDChangeRefused',
        brief((most) => `${describeAll(found, plan.intent, most)}. ${rest}`),
        {
          state: stateOfAll(found),
          causes: [
            ...found.flatMap(({ name, refusals }) => refusals.map((refusal) => [name, causeOfKept(refusal)])),
            ...kustomizationsIn(found),
          ],
          formerState: stateOfAll(keptFor(plan, () => true)),
        },
      ),
    );
  });
}

/** Warns of data that an excluded CRD will lose. The release is not held, because the user chose to exclude the CRD. */
function excludedButApplied({ excludedLosses, intent }: Plan): Report[] {
  const found = excludedLosses.map(({ name, losses }) => ({
    name,
    refusals: losses.map((loss) => ({ kind: 'loss', loss }) as const),
  }));
  const rest = `crds.exclude does not stop Helm or a hook from applying the copy in ${chartOf(intent)}, and the release goes on. Each object will lose that data at its next write.`;
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRisky',
      brief((most) => `${describeAll(found, intent, most)}. ${rest}`),
      {
        state: [intent.chart, found.map(({ name, refusals }) => [name, refusals.map(stablePartOf)])],
      },
    ),
  );
}

function describeAccepted(refusal: Refusal): string {
  if (refusal.kind === 'loss') return describeLoss(refusal.loss);
  return `${describeRefusal(refusal)}, but crds.force allows the change`;
}

/** Records what `crds.force` lets go. Helm's revision is part of the id, so a return to the chart version is recorded too. */
export function acceptedLosses({ kind, crds, intent }: Plan): Report[] {
  const found = crds.filter(({ accepted }) => kind === 'steps' && accepted.length > 0);
  const causes = found.flatMap(({ name, accepted }) =>
    accepted.map((refusal) => ['accepted', intent.revision, name, causeOfKept(refusal)]),
  );
  const write = (most: number): string => {
    const losses = found.map(({ name, accepted }) => `${name}: ${listOf(accepted.map(describeAccepted), most, '; ')}`);
    return `Objects lose data with ${chartOf(intent)}. ${sentencesOn(losses, most)}. Remove crds.force ${IN_GIT} once the upgrade is done.`;
  };
  return unlessEmpty(found, () => report('CRDChangeRisky', write(MOST_CRDS), { state: causes, causes }));
}

function unchecked({ crds, intent }: Plan): Report[] {
  const found = crds.flatMap(({ name, verdict }) => (verdict.action === 'unchecked' ? [{ name, ...verdict }] : []));
  const holds = found.some((crd) => crd.holds);
  const causes = found.map(({ name, failure }) => `${name} may lose data with ${chartOf(intent)}, and ${failure}`);
  return unlessEmpty(found, () =>
    report(
      'CRDNotCompared',
      brief((most) => `${sentencesOn(causes, most)}. ${consequence(holds, crds)}`),
      {
        holds,
        state: [intent.chart, found.map(({ name }) => name)],
      },
    ),
  );
}

export const refusalReports = (plan: Plan): Report[] =>
  [refusedChanges, keptByNarrowing, acceptedLosses, excludedButApplied, deniedByRbac, unchecked].flatMap((reports) =>
    reports(plan),
  );
