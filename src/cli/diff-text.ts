import { byGravity, capped, changeLines, gapLines, notableCrds, objectLine, titleOf, verdictOf } from './diff-view.ts';
import type { DiffView, ReleaseView } from './diff-view.ts';
import { table } from './terminal.ts';

const MOST_LINES = 15;
const MOST_OBJECTS = 50;

const indented = (lines: readonly string[]): string[] => lines.map((line) => line && `  ${line}`);
const section = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [title, ...indented(lines), ''] : [];

function releaseText(release: ReleaseView): string[] {
  const crds = notableCrds(release);
  const rows = crds.map(({ name, action, reason }) => [name, action, reason]);
  const body = [
    ...(rows.length > 0 ? [...table([['NAME', 'ACTION', 'REASON'], ...rows]), ''] : []),
    ...crds.flatMap((crd) =>
      section(
        crd.name,
        changeLines(crd).flatMap((lines) => capped(lines, MOST_LINES)),
      ),
    ),
    ...section('Objects that would be pruned or rejected', capped(release.objects.map(objectLine), MOST_OBJECTS)),
    ...section('Notes', capped(release.notes, MOST_LINES)),
  ];
  return body.length > 0 ? [titleOf(release), ...indented(body)] : [`${titleOf(release)}: no CRD changes`, ''];
}

export const diffText = (view: DiffView): string[] => [
  ...byGravity(view.releases).toReversed().flatMap(releaseText),
  ...section('Not followed', capped(gapLines(view), MOST_LINES)),
  verdictOf(view),
];
