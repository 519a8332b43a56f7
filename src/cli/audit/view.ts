// Writes the findings of `flux-crds audit` as JSON, and as a report.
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
}

const MAX_RELEASE_NAMES = 4;

export function auditView(releases: readonly string[], findings: readonly DescribedFinding[]): AuditView {
  const byRelease = Map.groupBy(findings, ({ release }) => release);
  const viewsOf = (release: string | undefined): FindingView[] =>
    (byRelease.get(release) ?? []).map((found) => ({
      kind: found.kind,
      crd: found.crd,
      message: messageOfFinding(found),
    }));
  return {
    releases: releases.map((release) => ({ release, findings: viewsOf(release) })),
    findings: viewsOf(undefined),
  };
}

type Group<T> = readonly [T, ...T[]];

const groupsOf = <T>(items: readonly T[], keyOf: (item: T) => string): Group<T>[] =>
  [...Map.groupBy(items, keyOf).values()] as [T, ...T[]][];

/** Findings with the same key have the same remedy, and commands that differ only in their CRDs. */
const remedyKeyOf = ({ remedy, commands }: DescribedFinding): string => JSON.stringify([remedy, commands?.([])]);

/** A finding that several releases have in common becomes one row. */
function rowsOf(findings: readonly DescribedFinding[]): Row[] {
  const keyOf = (finding: DescribedFinding): string =>
    JSON.stringify([finding.kind, finding.crd, finding.brief, remedyKeyOf(finding)]);
  return groupsOf(findings, keyOf).map(([first, ...others]) => {
    // The `brief` of a shared CRD already names all of its releases, so that text takes the place of the names.
    if (first.kind === 'shared') return { ...first, releases: first.brief, brief: '' };
    const names = [first, ...others].flatMap(({ release }) => release ?? []);
    return { ...first, releases: listOf(names, MAX_RELEASE_NAMES) };
  });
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

/** Lists the rows by release, with each remedy once below the rows that have it. */
function rowLines(rows: readonly Row[]): string[] {
  return groupsOf(rows, remedyKeyOf).flatMap((sameRemedy) => [
    ...groupsOf(sameRemedy, ({ releases }) => releases).flatMap(releaseLines),
    ...remedyLines(sameRemedy[0], [...new Set(sameRemedy.flatMap(({ crd }) => crd ?? []))]),
  ]);
}

function summaryOf(releases: readonly string[], findings: readonly DescribedFinding[]): string {
  const total = counted(releases.length, 'HelmRelease');
  const faults = findings.filter(({ isNote }) => !isNote);
  const notes = findings.length - faults.length;
  if (faults.length === 0) return `No findings in ${total}${notes > 0 ? `, and ${counted(notes, 'note')}` : ''}.`;
  const inReleases = new Set(faults.flatMap(({ release }) => release ?? [])).size;
  const others = faults.filter(({ release }) => release === undefined);
  const inCrds = new Set(others.flatMap(({ crd }) => crd ?? [])).size;
  const places = [
    `${inReleases} of ${total}`,
    ...(inCrds > 0 ? [counted(inCrds, 'other CRD')] : []),
    ...(others.some(({ crd }) => crd === null) ? ['the rest of the cluster'] : []),
  ];
  return `Findings in ${places.join(', and in ')}.`;
}

export function auditText(releases: readonly string[], findings: readonly DescribedFinding[]): string[] {
  const rowsByKind = Map.groupBy(rowsOf(findings), ({ kind }): string => kind);
  const lines = Object.entries(FINDING_KINDS).flatMap(([kind, meaning]) => {
    const rows = rowsByKind.get(kind);
    return rows ? [`${kind}: ${meaning}`, ...rowLines(rows), ''] : [];
  });
  return [...lines, ...wrap('', summaryOf(releases, findings))];
}
