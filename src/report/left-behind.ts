// The warnings for those who still use an API version that is about to go, and whom the release does not wait for.
import type { Plan, PlannedCrd } from '../plan/plan.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import { brief, causesOf, chartOf, describeObjects, describeRefusal, listOf, sentencesOn } from './wording.ts';

function targetOf(crds: readonly PlannedCrd[]): string {
  const versions = new Set(crds.map(({ leftBehind }) => leftBehind.to));
  return (versions.size === 1 ? [...versions][0] : undefined) ?? 'a version that the chart serves';
}

function users({ crds, intent }: Plan): Report[] {
  const found = crds.filter(({ leftBehind }) => leftBehind.users.length > 0);
  const hasRelease = found.some(({ leftBehind }) => leftBehind.users.some(({ kind }) => kind === 'version-in-use'));
  const inRecord = hasRelease ? ", also in Helm's record (with helm-mapkubeapis)" : '';
  const why = intent.lossAccepted ? 'crds.force is set' : 'they cannot move before the upgrade';
  const write = (most: number): string => {
    const uses = found.map(
      ({ name, leftBehind }) => `${name}: ${listOf(leftBehind.users.map(describeRefusal), most, '; ')}`,
    );
    return `${sentencesOn(uses, most)}. That does not hold ${chartOf(intent)}, because ${why}. Change the apiVersion of those objects to ${targetOf(found)}${inRecord}.`;
  };
  const causes = found.flatMap(({ name, leftBehind }) =>
    leftBehind.users.flatMap(causesOf).map((cause) => [name, cause]),
  );
  return unlessEmpty(found, () => report('CRDChangeRisky', brief(write), { state: causes, causes }));
}

function clients({ crds, intent }: Plan): Report[] {
  const found = crds.filter(({ leftBehind }) => leftBehind.clients.length > 0);
  const write = (most: number): string => {
    const uses = found.map(({ name, leftBehind }) => {
      const each = leftBehind.clients.map(
        (use) => `${JSON.stringify(use.manager)} applies ${describeObjects(use)} as ${use.version}`,
      );
      return `${name}: ${listOf(each, most, '; ')}`;
    });
    return `These clients will fail, because ${chartOf(intent)} stops serving their API version. ${sentencesOn(uses, most)}. Have them use ${targetOf(found)}.`;
  };
  const causes = found.flatMap(({ name, leftBehind }) =>
    leftBehind.clients.map(({ version, manager }) => [name, version, manager]),
  );
  return unlessEmpty(found, () => report('CRDChangeRisky', brief(write), { state: causes, causes }));
}

function lackingFields({ crds }: Plan): Report[] {
  const found = crds.filter(({ leftBehind }) => leftBehind.lacking.length > 0);
  const write = (most: number): string => {
    const gaps = found.flatMap(({ name, leftBehind }) =>
      leftBehind.lacking.map(
        ({ version, paths }) => `${name}: ${version} stays served, and lacks ${listOf(paths, most)}`,
      ),
    );
    return `${listOf(gaps, most, '. ')}. A write through that version loses those values, unless the conversion webhook keeps them. Move its users to ${targetOf(found)} before you set them.`;
  };
  const causes = found.flatMap(({ name, leftBehind }) =>
    leftBehind.lacking.map(({ version }) => ['lacks', name, version]),
  );
  return unlessEmpty(found, () => report('CRDChangeRisky', brief(write), { state: causes, causes }));
}

export const leftBehindReports = (plan: Plan): Report[] => [...users(plan), ...clients(plan), ...lackingFields(plan)];
