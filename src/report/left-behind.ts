// The warnings for those who still use an API version that is about to go, and whom the release does not wait for.
import type { LeftBehind } from '../plan/facts.ts';
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { kustomizationCauses, reportOn, stablePartOf, type Report } from './report.ts';
import { chartOf, describeObjects, describeRefusal, listOf, sentencesOn } from './wording.ts';

function targetOf(crds: readonly PlannedCrd[]): string {
  const versions = new Set(crds.map(({ leftBehind }) => leftBehind.to));
  return (versions.size === 1 ? [...versions][0] : undefined) ?? 'a version that the chart serves';
}

/** Writes a sentence on each CRD, from the phrases that `describe` gives for it. */
function describeEach(crds: readonly PlannedCrd[], most: number, describe: (left: LeftBehind) => string[]): string {
  const sentences = crds.map(({ name, leftBehind }) => `${name}: ${listOf(describe(leftBehind), most, '; ')}`);
  return sentencesOn(sentences, most);
}

function users({ crds, intent }: Plan): Report[] {
  const found = crds.filter(({ leftBehind }) => leftBehind.users.length > 0);
  const hasRelease = found.some(({ leftBehind }) => leftBehind.users.some(({ kind }) => kind === 'version-in-use'));
  const inRecord = hasRelease ? ", also in Helm's record (with helm-mapkubeapis)" : '';
  const why = intent.lossAccepted ? 'crds.force is set' : 'they cannot move before the upgrade';
  const write = (most: number): string =>
    `${describeEach(found, most, (left) => left.users.map(describeRefusal))}. That does not hold ${chartOf(intent)}, because ${why}. Change the apiVersion of those objects to ${targetOf(found)}${inRecord}.`;
  const causes = found.flatMap(({ name, leftBehind }) =>
    leftBehind.users.flatMap((use) => [stablePartOf(use), ...kustomizationCauses(use)]).map((cause) => [name, cause]),
  );
  return reportOn(found, 'CRDChangeRisky', write, { state: causes, causes });
}

function clients({ crds, intent }: Plan): Report[] {
  const found = crds.filter(({ leftBehind }) => leftBehind.clients.length > 0);
  const describe = (left: LeftBehind): string[] =>
    left.clients.map((use) => `${JSON.stringify(use.manager)} applies ${describeObjects(use)} as ${use.version}`);
  const write = (most: number): string =>
    `These clients will fail, because ${chartOf(intent)} stops serving their API version. ${describeEach(found, most, describe)}. Have them use ${targetOf(found)}.`;
  const causes = found.flatMap(({ name, leftBehind }) =>
    leftBehind.clients.map(({ version, manager }) => [name, version, manager]),
  );
  return reportOn(found, 'CRDChangeRisky', write, { state: causes, causes });
}

function lackingFields({ crds }: Plan): Report[] {
  const found = crds.filter(({ leftBehind }) => leftBehind.lacking.length > 0);
  const write = (most: number): string => {
    const describe = (left: LeftBehind): string[] =>
      left.lacking.map(({ version, paths }) => `${version} stays served, and lacks ${listOf(paths, most)}`);
    return `${describeEach(found, most, describe)}. A write through that version loses those values, unless the conversion webhook keeps them. Move its users to ${targetOf(found)} before you set them.`;
  };
  const causes = found.flatMap(({ name, leftBehind }) =>
    leftBehind.lacking.map(({ version }) => ['lacks', name, version]),
  );
  return reportOn(found, 'CRDChangeRisky', write, { state: causes, causes });
}

export const leftBehindReports = (plan: Plan): Report[] => [...users(plan), ...clients(plan), ...lackingFields(plan)];
