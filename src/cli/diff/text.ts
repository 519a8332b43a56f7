import {
  ownersOf,
  capped,
  changeLines,
  notFollowedLines,
  notableCrds,
  objectLine,
  isNotable,
  tallyLines,
  titleOf,
  unexplainedHold,
  unknownLines,
  verdictOf,
} from './view.ts';
import type { DiffView, OwnerView } from '../../diff/types.ts';
import { table } from '../terminal.ts';

// Writes a diff for the terminal. The worst release and the verdict come last, where they stay on the screen.

const MAX_LIST_LINES = 15;
const MAX_OBJECTS = 50;

const indented = (lines: readonly string[]): string[] => lines.map((line) => line && `  ${line}`);
const section = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [title, ...indented(lines), ''] : [];

function ownerText(owner: OwnerView): string[] {
  const crds = notableCrds(owner);
  const rows = crds.map(({ name, action, reason }) => [name, action, reason]);
  const objectLines = (isDeleted: boolean): readonly string[] =>
    capped(owner.objects.filter(({ deleted = false }) => deleted === isDeleted).map(objectLine), MAX_OBJECTS);
  const body = [
    ...(rows.length > 0 ? [...table([['NAME', 'ACTION', 'REASON'], ...rows]), ''] : []),
    ...crds.flatMap((crd) =>
      section(
        crd.name,
        changeLines(crd).flatMap((lines) => capped(lines, MAX_LIST_LINES)),
      ),
    ),
    ...section('Objects that would be deleted', objectLines(true)),
    ...section('Objects that would be pruned or rejected', objectLines(false)),
    ...section('Notes', capped([...unexplainedHold(owner), ...owner.notes], MAX_LIST_LINES)),
  ];
  return [titleOf(owner), ...indented(body)];
}

export const diffText = (view: DiffView): string[] => [
  ...ownersOf(view).filter(isNotable).toReversed().flatMap(ownerText),
  ...section('Not followed', capped(notFollowedLines(view), MAX_LIST_LINES)),
  ...unknownLines(view),
  ...tallyLines(view).filter(Boolean),
  verdictOf(view),
];
