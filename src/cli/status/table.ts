// Writes the table of `flux-crds status`. A narrow terminal gets shorter cells, and a CRD's name is shortened last.
import { counted } from '../../report/wording.ts';
import { table, wrap, type Line } from '../terminal.ts';
import { colorOf, type CrdView } from './view.ts';

export const ELLIPSIS = '…';
const GAP = '  ';
const NONE = '-';

const COLUMN_NAMES = ['name', 'owner', 'chart', 'versions', 'objects', 'state'] as const;
type Column = (typeof COLUMN_NAMES)[number];
type Row = Readonly<Record<Column, string>>;

/** Each step shortens the cells of one column. The steps are taken in order, until the table fits. */
const ABBREVIATIONS: readonly (readonly [Column, (cell: string) => string])[] = [
  ['owner', (cell) => cell.replace(/^HelmRelease\//, '').replace(/^Kustomization\//, 'ks:')],
  ['chart', (cell) => cell.replace(/^.*@|\+.*$/g, '')],
  ['owner', (cell) => cell.replace(/^ks:.*\//, 'ks:').replace(/^[a-z\d-]+\//, '')],
  ['versions', (cell) => cell.replace(/(?<=\d)(a)lpha|(?<=\d)(b)eta/g, '$1$2')],
];
/** After the abbreviations, these columns are cut in order, each to no less than its width here. */
const LEAST_WIDTHS: readonly (readonly [Column, number])[] = [
  ['chart', 7],
  ['owner', 12],
  ['versions', 10],
  ['name', 30],
  ['owner', 8],
  ['versions', 8],
  ['name', 10],
];

/** A CRD that serves and stores one version needs no mark. */
function versionsCell({ served, stored }: CrdView['versions']): string {
  const names = [...new Set([...served, ...stored])];
  if (names.length === 1 && served.length === 1) return names.join('');
  const cells = names.map((name) => (served.includes(name) ? name : `(${name})`) + (stored.includes(name) ? '*' : ''));
  return cells.join(',') || NONE;
}

function ownerCell({ owner }: CrdView): string {
  if (!owner) return NONE;
  return owner.kind === 'other' ? owner.name.replace(/^(an?|the) | \(.*\)$/g, '') : `${owner.kind}/${owner.name}`;
}

const rowOf = (crd: CrdView): Row => ({
  name: crd.name,
  owner: ownerCell(crd),
  chart: crd.chart ?? NONE,
  versions: versionsCell(crd.versions),
  objects: String(crd.objects ?? NONE),
  state: crd.state,
});

function fitted(wide: readonly Row[], columns: number): readonly Row[] {
  let rows = wide;
  const widthOf = (column: Column): number => Math.max(column.length, ...rows.map((row) => row[column].length));
  const excess = (): number =>
    COLUMN_NAMES.reduce((sum, column) => sum + GAP.length + widthOf(column), -GAP.length) - columns;
  const shorten = (column: Column, change: (cell: string) => string): void => {
    if (excess() > 0) rows = rows.map((row) => ({ ...row, [column]: change(row[column]) }));
  };
  for (const [column, abbreviate] of ABBREVIATIONS) shorten(column, abbreviate);
  for (const [column, least] of LEAST_WIDTHS) {
    const width = Math.max(least, widthOf(column) - excess());
    shorten(column, (cell) => (cell.length > width ? cell.slice(0, width - 1) + ELLIPSIS : cell));
  }
  return rows;
}

function footerOf(crds: readonly CrdView[], rows: readonly Row[]): string[] {
  const shows = (mark: string): boolean => rows.some(({ versions }) => versions.includes(mark));
  const legend = [...(shows('*') ? ['* is stored'] : []), ...(shows('(') ? ['( ) is not served'] : [])];
  const unsound = crds.filter(({ state }) => state !== 'ok').length;
  const hint = `Not ok: ${unsound} of ${counted(crds.length, 'CRD')}. See why with: flux-crds status NAME`;
  const lines = [
    ...(legend.length > 0 ? [`Versions: ${legend.join(', ')}.`] : []),
    ...(unsound > 0 ? wrap('', hint) : []),
  ];
  return lines.length > 0 ? ['', ...lines] : [];
}

export function statusTable(crds: readonly CrdView[], columns: number): Line[] {
  const rows = fitted(crds.map(rowOf), columns);
  const cells = rows.map((row) => COLUMN_NAMES.map((column) => row[column]));
  const [header = '', ...lines] = table([COLUMN_NAMES.map((column) => column.toUpperCase()), ...cells], GAP);
  const colored = crds.map(({ state }, index) => ({
    start: lines[index]?.slice(0, -state.length) ?? '',
    word: state,
    color: colorOf(state),
  }));
  return [header, ...colored, ...footerOf(crds, rows)];
}
