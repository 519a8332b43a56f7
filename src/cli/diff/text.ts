// Writes a diff for the terminal. The verdict comes first, and the worst release after it.
import type { DiffView } from '../../diff/types.ts';
import { capped, table } from '../terminal.ts';
import { crdReports, type CrdReport } from './changes.ts';
import { tallyLines, unknownLines, verdictOf } from './verdict.ts';
import {
  detailOf,
  notableCrds,
  notFollowedLines,
  notRenderedLines,
  objectLine,
  sectionsOf,
  unexplainedHold,
  type Section,
} from './view.ts';

const indented = (lines: readonly string[]): string[] => lines.map((line) => line && `  ${line}`);
const paragraph = (lines: readonly string[]): string[] => (lines.length > 0 ? [...lines, ''] : []);
const titled = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [title, ...indented(lines), ''] : [];

const COLUMNS = { name: 'NAME', action: 'ACTION', counts: 'CHANGES', reason: 'REASON' };

/** A column that would be empty is left out. */
function crdTable(crds: readonly CrdReport[]): string[] {
  const fields = (['name', 'action', 'counts', 'reason'] as const).filter((field) => crds.some((crd) => crd[field]));
  return crds.length > 0 ? table([COLUMNS, ...crds].map((row) => fields.map((field) => row[field]))) : [];
}

function sectionText({ title, shipper, objects }: Section, view: DiffView): string[] {
  const crds = crdReports(notableCrds(shipper), detailOf(view));
  const objectLines = (isDeleted: boolean): readonly string[] =>
    capped(objects.filter(({ deleted = false }) => deleted === isDeleted).map(objectLine));
  const body = [
    ...titled('Objects that would be deleted', objectLines(true)),
    ...titled('Objects that would be pruned or rejected', objectLines(false)),
    ...paragraph(crdTable(crds)),
    ...crds.flatMap(({ name, lines }) => titled(name, lines)),
    ...titled('Notes', capped([...unexplainedHold(shipper), ...shipper.notes])),
  ];
  return [title, ...indented(body)];
}

export function diffText(view: DiffView): string[] {
  return [
    ...paragraph([verdictOf(view), ...tallyLines(view)]),
    ...sectionsOf(view).flatMap((section) => sectionText(section, view)),
    ...titled('Not rendered, so their objects were not checked', capped(notRenderedLines(view))),
    ...titled('Not read, so their objects were not checked', capped(view.notRead)),
    ...titled('Not followed', capped(notFollowedLines(view))),
    ...paragraph(unknownLines(view)),
  ].slice(0, -1);
}
