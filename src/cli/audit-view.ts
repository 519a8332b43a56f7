import { KINDS, type Finding, type ReleaseFindings } from '../report/audit.ts';
import { listOf } from '../report/wording.ts';
import { table } from './terminal.ts';

/** The JSON form of an audit. It is public API: fields may be added, and none is removed or renamed. */
export interface AuditView {
  readonly releases: readonly {
    readonly release: string;
    readonly findings: readonly { readonly kind: string; readonly crd: string | null; readonly message: string }[];
  }[];
}

type Row = Finding & { readonly releases: string };

const SCREEN_LINES = 48;
const MOST_RELEASES = 4;
/** Ever shorter forms, of which the first that fits the screen is shown. */
const LIMITS = [
  { rows: Infinity, blocks: Infinity },
  { rows: 3, blocks: Infinity },
  { rows: 1, blocks: Infinity },
  { rows: 1, blocks: 8 },
  { rows: 1, blocks: 2 },
] as const;
type Limits = (typeof LIMITS)[number];

const remedyFor = ({ remedy, takesCrd }: Finding, crds: readonly (string | null)[]): string =>
  takesCrd ? [remedy, ...crds].join(' ') : remedy;

export function auditView(all: readonly ReleaseFindings[]): AuditView {
  const viewOf = (finding: Finding): AuditView['releases'][number]['findings'][number] => {
    const { kind, crd, problem } = finding;
    return { kind, crd, message: `${problem}. ${remedyFor(finding, [crd])}` };
  };
  return { releases: all.map(({ release, findings }) => ({ release, findings: findings.map(viewOf) })) };
}

const groups = <T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] =>
  [...Map.groupBy(items, keyOf).values()] as [T, ...T[]][];

/** What several releases have in common is one row. */
function rowsOf(all: readonly ReleaseFindings[]): Row[] {
  const each = all.flatMap(({ release, findings }) => findings.map((finding) => ({ ...finding, release })));
  return groups(each, ({ kind, crd, brief, remedy }) => JSON.stringify([kind, crd, brief, remedy])).map((same) => {
    const names = same.map(({ release }) => release);
    // A shared CRD's row names them all, and the heading would only repeat it.
    return same[0].kind === 'shared'
      ? { ...same[0], releases: same[0].brief, brief: '' }
      : { ...same[0], releases: listOf(names, MOST_RELEASES) };
  });
}

function block(rows: readonly [Row, ...Row[]], most: number): string[] {
  const [{ releases, crd, brief }] = rows;
  const shown = rows.slice(0, most);
  if (most === 1 || (rows.length === 1 && crd === null)) {
    const more = rows.length > 1 ? ` (and ${rows.length - 1} more)` : '';
    return [`  ${releases}: ${[crd, brief].filter(Boolean).join('   ')}${more}`];
  }
  const lines = [
    ...table(shown.filter((row) => row.crd !== null).map((row) => [row.crd ?? '', row.brief])),
    ...shown.filter((row) => row.crd === null).map((row) => row.brief),
    ...(rows.length > most ? [`and ${rows.length - most} more`] : []),
  ];
  return [`  ${releases}`, ...lines.map((line) => `    ${line}`)];
}

function section(rows: readonly [Row, ...Row[]], limits: Limits): string[] {
  const [{ kind }] = rows;
  const blocks = groups(rows, ({ remedy, releases }) => `${remedy} ${releases}`);
  const lines = groups(blocks.slice(0, limits.blocks), ([{ remedy }]) => remedy).flatMap((same) => {
    const crds = same.flatMap((shown) => shown.slice(0, limits.rows)).map(({ crd }) => crd);
    return [...same.flatMap((shown) => block(shown, limits.rows)), `  -> ${remedyFor(same[0][0], crds)}`];
  });
  const more = blocks.length > limits.blocks ? [`  and ${blocks.length - limits.blocks} more like these`] : [];
  return [`${kind}: ${KINDS[kind]}`, ...lines, ...more, ''];
}

export function auditText(all: readonly ReleaseFindings[]): string[] {
  const total = `${all.length} ${all.length === 1 ? 'HelmRelease' : 'HelmReleases'}`;
  const unsound = all.filter(({ findings }) => findings.length > 0).length;
  if (unsound === 0) return [`No findings in ${total}.`];
  const rows = rowsOf(all);
  const ordered = Object.keys(KINDS).flatMap((kind) => rows.filter((row) => row.kind === kind));
  const forms = LIMITS.map((limits) => groups(ordered, ({ kind }) => kind).flatMap((same) => section(same, limits)));
  const lines = forms.find(({ length }) => length < SCREEN_LINES) ?? forms.at(-1) ?? [];
  return [...lines, `Findings in ${unsound} of ${total}.${lines === forms[0] ? '' : ' -o json lists them all.'}`];
}
