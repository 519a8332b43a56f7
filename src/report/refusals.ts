import { baseVersion } from '../flux/annotations.ts';
import type { Intent } from '../plan/intent.ts';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import type { Refusal } from '../plan/verdict.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import { chartOf, describeRefusal, IN_GIT, listOf, missingGrant, stateOf } from './wording.ts';

/** What the user can do about these refusals, short of giving up the chart's CRD. */
function remedies(refusals: readonly Refusal[], { chart, migrates }: Intent): string[] {
  const force = `the annotation crds.force: "${baseVersion(chart.version)}"`;
  const byHand = 'run flux-crds migrate with the name of the CRD';
  const migrate = migrates
    ? [byHand]
    : ['have the objects rewritten, unchanged, with the annotation crds.migrate: "true"', byHand];
  const loss = ['change or delete those objects', `accept the loss with ${force}`];
  const byKind: Partial<Record<Refusal['kind'], string[]>> = {
    loss,
    'none-served': loss,
    unchecked: [`do without the check with ${force}`],
    'stored-version': migrate,
    'field-owners': migrate,
    'version-in-use': ['upgrade those releases to a newer API version'],
    'no-route': ['first deploy a chart version that has both API versions'],
    conversion: ['make the conversion webhook answer'],
  };
  return [...new Set(refusals.flatMap(({ kind }) => byKind[kind] ?? []))];
}

function waysOut(refusals: readonly Refusal[], intent: Intent): string {
  const ways = [...remedies(refusals, intent), 'use another chart version', 'or name the CRD in crds.exclude'];
  return `Ways out: ${ways.join('; ')}. Set annotations ${IN_GIT}.`;
}

const consequence = (holds: boolean): string =>
  holds ? 'No CRD was changed.' : 'The live CRDs are kept, and the release goes on.';

/** The grant that the CRD's write lacks, if that is why it was rejected. */
export function grantFor({ verdict }: PlannedCrd): string | undefined {
  const [first] = verdict.action === 'refuse' ? verdict.refusals : [];
  return first?.kind === 'rejected' ? missingGrant(first.message)?.message : undefined;
}

function denied({ crds }: Plan): Report[] {
  const found = crds.filter(grantFor);
  const holds = found.some(({ verdict }) => verdict.action === 'refuse' && verdict.holds);
  return found.slice(0, 1).map((crd) => report('CRDApplyFailed', grantFor(crd) ?? '', { holds }));
}

function refused({ crds, intent }: Plan): Report[] {
  const found = crds.flatMap((crd) =>
    crd.verdict.action === 'refuse' && !grantFor(crd) ? [{ name: crd.name, ...crd.verdict }] : [],
  );
  const holds = found.some((crd) => crd.holds);
  const causes = found.map(({ name, refusals }) => `${name}: ${listOf(refusals.map(describeRefusal), 5, '; ')}`);
  const state = [intent.chart, found.map(({ name, refusals }) => [name, refusals.map(stateOf)])];
  const ways = (): string =>
    waysOut(
      found.flatMap(({ refusals }) => refusals),
      intent,
    );
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRefused',
      `${listOf(causes, 5, '. ')}. This comes with ${chartOf(intent)}. ${consequence(holds)} ${ways()}`,
      { holds, state },
    ),
  );
}

function keptWide({ crds, intent }: Plan): Report[] {
  const found = crds.filter(({ kept }) => kept.length > 0);
  const causes = found.map(({ name, kept }) => `${name}: ${listOf(kept.map(describeRefusal), 5, '; ')}`);
  const state = found.map(({ name, kept }) => [
    name,
    kept.map((entry) => ('message' in entry ? entry.kind : stateOf(entry))),
  ]);
  const ways = remedies(
    found.flatMap(({ kept }) => kept),
    intent,
  );
  const effect =
    'The CRD stays as it is there, and the release goes on. It follows the chart once nothing stands in the way';
  return unlessEmpty(found, () =>
    report(
      'CRDChangeRefused',
      `${listOf(causes, 5, '. ')}. ${effect}. What to do: ${ways.join('; ')}. Set annotations ${IN_GIT}.`,
      { state },
    ),
  );
}

function unchecked({ crds, intent }: Plan): Report[] {
  const found = crds.flatMap(({ name, verdict }) => (verdict.action === 'unchecked' ? [{ name, ...verdict }] : []));
  const holds = found.some((crd) => crd.holds);
  const causes = found.map(({ name, failure }) => `${name} may lose data with ${chartOf(intent)}, and ${failure}`);
  return unlessEmpty(found, () =>
    report('CRDNotCompared', `${listOf(causes, 5, '. ')}. ${consequence(holds)}`, {
      holds,
      state: [intent.chart, found.map(({ name }) => name)],
    }),
  );
}

/** The changes that are not made, and why. */
export const refusalReports = (plan: Plan): Report[] =>
  [refused, keptWide, denied, unchecked].flatMap((reports) => reports(plan));
