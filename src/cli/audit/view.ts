// Writes the findings of `flux-crds audit` as JSON, and as a report that fits one screen.
import { FINDING_KINDS, type DescribedFinding, type DescribedRelease } from '../../report/audit.ts';
import { counted, listOf } from '../../report/wording.ts';
import { table } from '../terminal.ts';

/** The JSON form of an audit. This form is public API: fields may be added, and none is removed or renamed. */
export interface AuditView {
  readonly releases: readonly {
    readonly release: string;
    readonly findings: readonly { readonly kind: string; readonly crd: string | null; readonly message: string }[];
  }[];
}

/** A finding with the names of the releases that have it. */
type Row = DescribedFinding & { readonly releases: string };

const SCREEN_LINES = 48;
/** Besides its rows, a section has a heading, a count of the rows that are left out, and a blank line. */
const SECTION_FRAME_LINES = 3;
const MAX_RELEASE_NAMES = 4;

const remedyFor = ({ remedy, takesCrd }: DescribedFinding, crds: readonly (string | null)[]): string =>
  takesCrd ? [remedy, ...crds].join(' ') : remedy;

export function auditView(all: readonly DescribedRelease[]): AuditView {
  const viewOf = (finding: DescribedFinding): AuditView['releases'][number]['findings'][number] => {
    const { kind, crd, problem } = finding;
    return { kind, crd, message: `${problem}. ${remedyFor(finding, [crd])}` };
  };
  return { releases: all.map(({ release, findings }) => ({ release, findings: findings.map(viewOf) })) };
}

type Group<T> = readonly [T, ...T[]];

const groupsOf = <T>(items: readonly T[], keyOf: (item: T) => string): Group<T>[] =>
  [...Map.groupBy(items, keyOf).values()] as [T, ...T[]][];

/** A finding that several releases have in common becomes one row. */
function rowsOf(all: readonly DescribedRelease[]): Row[] {
  const withRelease = all.flatMap(({ release, findings }) => findings.map((finding) => ({ ...finding, release })));
  return groupsOf(withRelease, ({ kind, crd, brief, remedy }) => JSON.stringify([kind, crd, brief, remedy])).map(
    (same) => {
      const names = same.map(({ release }) => release);
      // The `brief` of a shared CRD already names all of its releases, so that text takes the place of the names.
      return same[0].kind === 'shared'
        ? { ...same[0], releases: same[0].brief, brief: '' }
        : { ...same[0], releases: listOf(names, MAX_RELEASE_NAMES) };
    },
  );
}

/** Lists rows under the names of the releases that they have in common. */
function releaseLines(rows: Group<Row>): string[] {
  const [{ releases, crd, brief }] = rows;
  if (rows.length === 1 && crd === null) return [`  ${releases}: ${brief}`];
  const lines = [
    ...table(rows.flatMap((row) => (row.crd === null ? [] : [[row.crd, row.brief]]))),
    ...rows.filter((row) => row.crd === null).map((row) => row.brief),
  ];
  return [`  ${releases}`, ...lines.map((line) => `    ${line}`)];
}

/** Lists rows by release, and puts each remedy once below all the rows that need it. */
function rowLines(rows: readonly Row[]): string[] {
  return groupsOf(rows, ({ remedy }) => remedy).flatMap((sameRemedy) => {
    const byRelease = groupsOf(sameRemedy, ({ releases }) => releases);
    const crds = byRelease.flat().map(({ crd }) => crd);
    return [...byRelease.flatMap(releaseLines), `  -> ${remedyFor(sameRemedy[0], crds)}`];
  });
}

/** The releases take turns to add a row, so that one release with many CRDs does not crowd out the others. */
function rowsThatFit(rows: readonly Row[], maxLines: number): Row[] {
  const inTurns = groupsOf(rows, ({ remedy, releases }) => `${remedy} ${releases}`)
    .flatMap((group) => group.map((row, turn) => ({ row, turn })))
    .sort((a, b) => a.turn - b.turn);
  const shown: Row[] = [];
  for (const { row } of inTurns) {
    if (shown.length > 0 && rowLines([...shown, row]).length > maxLines) break;
    shown.push(row);
  }
  return shown;
}

export function auditText(all: readonly DescribedRelease[]): string[] {
  const total = counted(all.length, 'HelmRelease');
  const withFindings = all.filter(({ findings }) => findings.length > 0).length;
  if (withFindings === 0) return [`No findings in ${total}.`];

  const rowsByKind = Map.groupBy(rowsOf(all), ({ kind }): string => kind);
  const shownByKind = new Map<string, Row[]>();
  // The kinds share the screen equally, and one that needs less leaves the rest to the others. The summary takes a line.
  let freeLines = SCREEN_LINES - 1;
  for (const [kind, rows] of [...rowsByKind].sort(([, a], [, b]) => rowLines(a).length - rowLines(b).length)) {
    const shown = rowsThatFit(rows, Math.floor(freeLines / (rowsByKind.size - shownByKind.size)) - SECTION_FRAME_LINES);
    shownByKind.set(kind, shown);
    freeLines -= rowLines(shown).length + SECTION_FRAME_LINES;
  }
  const leftOutOf = (kind: string): number =>
    (rowsByKind.get(kind)?.length ?? 0) - (shownByKind.get(kind)?.length ?? 0);
  const lines = Object.entries(FINDING_KINDS).flatMap(([kind, meaning]) => {
    const shown = shownByKind.get(kind);
    const more = leftOutOf(kind) > 0 ? [`  and ${leftOutOf(kind)} more like these`] : [];
    return shown ? [`${kind}: ${meaning}`, ...rowLines(shown), ...more, ''] : [];
  });
  const hint = Object.keys(FINDING_KINDS).some((kind) => leftOutOf(kind) > 0) ? ' -o json lists them all.' : '';
  return [...lines, `Findings in ${withFindings} of ${total}.${hint}`];
}
