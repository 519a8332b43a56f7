// Writes a plan for the terminal.
import type { CrdView, PlanView } from '../../report/plan-view.ts';
import { describeValidity } from '../../report/wording.ts';
import { table } from '../terminal.ts';

const MAX_LINES_PER_LIST = 15;

function detailLines({ name, added, removed, risks, atRisk, invalid }: CrdView): string[] {
  const capped = (lines: string[]): string[] =>
    lines.length > MAX_LINES_PER_LIST
      ? [...lines.slice(0, MAX_LINES_PER_LIST), `  and ${lines.length - MAX_LINES_PER_LIST} more (-o json has all)`]
      : lines;
  const lines = [
    ...capped(added.map((path) => `  + ${path}`)),
    ...capped(removed.map((path) => `  - ${path}`)),
    ...capped(risks.map((risk) => `  ~ ${risk}`)),
    ...capped(
      atRisk
        .filter(({ exemption }) => !exemption)
        .map(({ path, count, objects }) => `  ! ${path} is in use by ${count}: ${objects.join(', ')}`),
    ),
    ...capped(describeValidity({ findings: invalid }).map((finding) => `  ! ${finding}`)),
  ];
  return lines.length > 0 ? ['', name, ...lines] : [];
}

export function planText({ release, crds, held, waiting, reports, unknown }: PlanView): string[] {
  const subject = release ? `HelmRelease ${release}` : 'The release';
  const counts = [...Map.groupBy(crds, ({ action }) => action)]
    .map(([action, group]) => `${group.length} ${action}`)
    .sort();
  const rows = crds.map(({ name, action, reason }) => [name, action, reason]);
  const lines = [
    ...(crds.length > 0 ? [...table([['NAME', 'ACTION', 'REASON'], ...rows]), ...crds.flatMap(detailLines), ''] : []),
    ...reports
      .filter(({ message }) => message !== held && message !== waiting)
      .map(({ reason, message }) => `${reason}: ${message}`),
    ...(waiting === null ? [] : [`${subject} is waiting: ${waiting}`]),
    ...(held === null ? [] : [`${subject} ${release ? 'is' : 'would be'} held: ${held}`]),
    ...(unknown.length > 0 ? [`Not known: ${unknown.join('; ')}.`] : []),
    ...(counts.length > 0 ? [`Plan: ${counts.join(', ')}.`] : []),
  ];
  return lines.length > 0 ? lines : ['The chart has no CRDs.'];
}
