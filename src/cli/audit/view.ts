// Writes the findings of `flux-crds audit` as JSON, and as a report that fits one screen.
import { FINDING_KINDS, messageOfFinding, type DescribedFinding } from '../../report/audit.ts';
import { counted, listOf } from '../../report/wording.ts';
import { COLUMNS, wrap } from '../terminal.ts';

interface FindingView {
  readonly kind: string;
  readonly crd: string | null;
  readonly message: string;
}

/** The JSON form of an audit. This form is public API: fields may be added, and none is removed or renamed. */
export interface AuditView {
  readonly releases: readonly { readonly release: string; readonly findings: readonly FindingView[] }[];
  /** The findings that belong to no HelmRelease. */
  readonly findings: readonly FindingView[];
}

interface Row extends DescribedFinding {
  /** The names of the releases that have this finding. Empty if it belongs to no release. */
  readonly releases: string;
  /** Rows with the same key have the same remedy, and commands that differ only in their CRDs. */
  readonly remedyKey: string;
}

const SCREEN_LINES = 48;
/** Besides its rows, a section has a heading, a count of the rows that are left out, and a blank line. */
const SECTION_FRAME_LINES = 3;
const MAX_RELEASE_NAMES = 4;

export function auditView(releases: readonly string[], findings: readonly DescribedFinding[]): AuditView {
  const byRelease = Map.groupBy(findings, ({ release }) => release);
  const viewsOf = (release: string | undefined): FindingView[] =>
    (byRelease.get(release) ?? []).map((finding) => ({
      kind: finding.kind,
      crd: finding.crd,
      message: messageOfFinding(finding),
    }));
  return {
    releases: releases.map((release) => ({ release, findings: viewsOf(release) })),
    findings: viewsOf(undefined),
  };
}

type Group<T> = readonly [T, ...T[]];

const groupsOf = <T>(items: readonly T[], keyOf: (item: T) => string): Group<T>[] =>
  [...Map.groupBy(items, keyOf).values()] as [T, ...T[]][];

/** A finding that several releases have in common becomes one row. */
function rowsOf(findings: readonly DescribedFinding[]): Row[] {
  const keyed = findings.map((finding) => ({
    ...finding,
    remedyKey: JSON.stringify([finding.remedy, finding.commands?.([])]),
  }));
  return groupsOf(keyed, ({ kind, crd, brief, remedyKey }) => JSON.stringify([kind, crd, brief, remedyKey])).map(
    (same) => {
      const names = same.flatMap(({ release }) => release ?? []);
      // The `brief` of a shared CRD already names all of its releases, so that text takes the place of the names.
      return same[0].kind === 'shared'
        ? { ...same[0], releases: same[0].brief, brief: '' }
        : { ...same[0], releases: listOf(names, MAX_RELEASE_NAMES) };
    },
  );
}

/** Each `brief` follows its CRD in a column of its own, or on the next lines if it is too long for that. */
function crdLines(rows: readonly Row[], indent: string): string[] {
  const width = Math.max(...rows.map(({ crd }) => crd?.length ?? 0));
  return rows.flatMap(({ crd, brief }) => {
    if (crd === null) return wrap(indent, brief);
    const line = `${indent}${crd.padEnd(width)}   ${brief}`.trimEnd();
    return line.length <= COLUMNS || brief === '' ? [line] : [indent + crd, ...wrap(`${indent}  `, brief)];
  });
}

/** Lists rows under the names of the releases that they have in common. */
function releaseLines(rows: Group<Row>): string[] {
  const [{ releases, crd, brief }] = rows;
  if (releases === '') return crdLines(rows, '  ');
  if (rows.length === 1 && crd === null) return wrap('  ', `${releases}: ${brief}`, '    ');
  return [...wrap('  ', releases), ...crdLines(rows, '    ')];
}

/** A command is never broken into lines, so that it can be copied as it is. */
export function remedyLines({ remedy, commands }: DescribedFinding, crds: readonly string[]): string[] {
  return commands ? [...wrap('  -> ', `${remedy}:`), `     ${commands(crds).join(' && ')}`] : wrap('  -> ', remedy);
}

/** Lists the `shown` rows by release, with each remedy once below them. A command also covers the rows that are not shown. */
function rowLines(shown: readonly Row[], all: readonly Row[]): string[] {
  return groupsOf(shown, ({ remedyKey }) => remedyKey).flatMap((sameRemedy) => {
    const [first] = sameRemedy;
    const crds = new Set(all.flatMap(({ remedyKey, crd }) => (remedyKey === first.remedyKey ? (crd ?? []) : [])));
    return [
      ...groupsOf(sameRemedy, ({ releases }) => releases).flatMap(releaseLines),
      ...remedyLines(first, [...crds]),
    ];
  });
}

/** The releases take turns to add a row, so that one release with many CRDs does not crowd out the others. */
function rowsThatFit(rows: readonly Row[], maxLines: number): Row[] {
  const inTurns = groupsOf(rows, ({ remedyKey, releases }) => `${remedyKey} ${releases}`)
    .flatMap((group) => group.map((row, turn) => ({ row, turn })))
    .sort((a, b) => a.turn - b.turn || Number(a.row.isNote) - Number(b.row.isNote));
  const shown: Row[] = [];
  for (const { row } of inTurns) {
    if (shown.length > 0 && rowLines([...shown, row], rows).length > maxLines) break;
    shown.push(row);
  }
  return shown;
}

function summaryOf(releases: readonly string[], findings: readonly DescribedFinding[]): string {
  const total = counted(releases.length, 'HelmRelease');
  const faults = findings.filter(({ isNote }) => !isNote);
  const notes = findings.length - faults.length;
  if (faults.length === 0) return `No findings in ${total}${notes > 0 ? `, and ${counted(notes, 'note')}` : ''}.`;
  const inReleases = new Set(faults.flatMap(({ release }) => release ?? [])).size;
  const inCrds = new Set(faults.flatMap(({ release, crd }) => (release === undefined ? (crd ?? []) : []))).size;
  return `Findings in ${inReleases} of ${total}${inCrds > 0 ? `, and in ${counted(inCrds, 'other CRD')}` : ''}.`;
}

export function auditText(releases: readonly string[], findings: readonly DescribedFinding[]): string[] {
  const rowsByKind = Map.groupBy(rowsOf(findings), ({ kind }): string => kind);
  const sections = new Map<string, { lines: string[]; leftOut: number }>();
  // The kinds share the screen equally, and one that needs less leaves the rest to the others. The summary takes a line.
  let freeLines = SCREEN_LINES - 1;
  for (const [kind, rows] of [...rowsByKind].sort(([, a], [, b]) => a.length - b.length)) {
    const shown = rowsThatFit(rows, Math.floor(freeLines / (rowsByKind.size - sections.size)) - SECTION_FRAME_LINES);
    const lines = rowLines(shown, rows);
    sections.set(kind, { lines, leftOut: rows.length - shown.length });
    freeLines -= lines.length + SECTION_FRAME_LINES;
  }
  const lines = Object.entries(FINDING_KINDS).flatMap(([kind, meaning]) => {
    const section = sections.get(kind);
    const more = section?.leftOut ? [`  and ${section.leftOut} more like these`] : [];
    return section ? [`${kind}: ${meaning}`, ...section.lines, ...more, ''] : [];
  });
  const hint = [...sections.values()].some(({ leftOut }) => leftOut > 0) ? ' -o json lists them all.' : '';
  return [...lines, ...wrap('', summaryOf(releases, findings) + hint)];
}
