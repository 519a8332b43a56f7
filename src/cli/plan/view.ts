// Writes a plan for a terminal of 80 columns. A name or a path is never cut, so that it can be copied.
import type { CrdView, PlanView } from '../../report/plan-view.ts';
import { describeValidity } from '../../report/wording.ts';
import { capped, COLUMNS, wrap } from '../terminal.ts';

const GAP = '   ';
const INDENT = '    ';
const MOST_REPEATS = 2;
const SEE_BELOW = 'see below';
const ACTION_WIDTH = 'unchanged'.length;
/** The widest column of names that leaves room for the two other headings. */
const MAX_NAME_WIDTH = COLUMNS - ACTION_WIDTH - 'REASON'.length - 2 * GAP.length;

export interface TextOptions {
  /** The plan is for a change that the cluster does not have yet. */
  readonly isProposal: boolean;
  /** What follows the table is wrapped only on a terminal, so that a script finds each message on one line. */
  readonly isTerminal: boolean;
}

/** The indent and the sign in front of a path stay with it. */
function wrapped(line: string): string[] {
  const [start = ''] = /^ *([-+~!] )?/.exec(line) ?? [];
  return wrap(start, line.slice(start.length), INDENT);
}

/** A reason that several rows share gets a number, and is written out once below the table. */
function tableWithFootnotes(crds: readonly CrdView[]): string[] {
  const shared = [...Map.groupBy(crds, ({ reason }) => reason)]
    .filter(([reason, rows]) => reason && reason !== SEE_BELOW && rows.length > MOST_REPEATS)
    .map(([reason]) => reason);
  const markOf = (reason: string): string => `(${shared.indexOf(reason) + 1})`;
  const rows = crds.map((crd) => (shared.includes(crd.reason) ? { ...crd, reason: markOf(crd.reason) } : crd));
  return [...tableLines(rows), ...shared.flatMap((reason) => wrap(`${markOf(reason)} `, reason))];
}

/** A reason that does not fit into its column goes below the row. So does the action of a very long name. */
function tableLines(crds: readonly CrdView[]): string[] {
  const rows = [{ name: 'NAME', action: 'ACTION', reason: 'REASON' }, ...crds];
  const nameWidth = Math.max(...rows.map(({ name }) => name.length).filter((length) => length <= MAX_NAME_WIDTH));
  const actionWidth = Math.max(...rows.map(({ action }) => action.length));
  return rows.flatMap(({ name, action, reason }) => {
    const nameFits = name.length <= nameWidth;
    const start = (nameFits ? name : '').padEnd(nameWidth) + GAP + action.padEnd(actionWidth) + GAP;
    const rest = start.length + reason.length <= COLUMNS ? [start + reason] : [start, ...wrap(INDENT, reason)];
    return [...(nameFits ? [] : [name]), ...rest.map((line) => line.trimEnd())];
  });
}

function detailLines({ name, action, added, removed, stricter, atRisk, invalid }: CrdView): string[] {
  const list = (sign: string, items: readonly string[]): string[] =>
    capped(items.map((item) => `${sign} ${item}`)).map((line) => `  ${line}`);
  const inUse = atRisk
    .filter(({ exemption }) => !exemption)
    .map(({ path, count, objects }) => `${path} is in use by ${count}: ${objects.join(', ')}`);
  const lines = [
    ...list('+', added),
    // A skipped CRD stays as it is, and so loses nothing.
    ...list('-', action === 'skipped' ? [] : removed),
    ...list('~', stricter),
    ...list('!', inUse),
    ...list('!', describeValidity({ findings: invalid })),
  ];
  return lines.length > 0 ? ['', name, ...lines] : [];
}

function messagesOf({ release, crds, held, waiting, reports, unknown }: PlanView, isProposal: boolean): string[] {
  const subject = release ? `HelmRelease ${release}` : 'The release';
  const counts = [...Map.groupBy(crds, ({ action }) => action)]
    .map(([action, group]) => `${group.length} ${action}`)
    .sort();
  return [
    ...reports
      .filter(({ message }) => message !== held && message !== waiting)
      .map(({ reason, message }) => `${reason}: ${message}`),
    ...(waiting === null ? [] : [`${subject} is waiting: ${waiting}`]),
    ...(held === null ? [] : [`${subject} ${isProposal ? 'would be' : 'is'} held: ${held}`]),
    ...(unknown.length > 0 ? [`Not known: ${unknown.join('; ')}.`] : []),
    ...(counts.length > 0 ? [`Plan: ${counts.join(', ')}.`] : []),
  ];
}

export function planText(output: PlanView, { isProposal, isTerminal }: TextOptions): string[] {
  const { crds, held } = output;
  // The hold's message below the table has the reason too, together with the ways out.
  const rows = crds.map((crd) => (held?.includes(`${crd.name}: ${crd.reason}.`) ? { ...crd, reason: SEE_BELOW } : crd));
  const table = crds.length > 0 ? tableWithFootnotes(rows) : [];
  const details = crds.length > 0 ? [...crds.flatMap(detailLines), ''] : [];
  const belowTable = [...details, ...messagesOf(output, isProposal)];
  const lines = [...table, ...(isTerminal ? belowTable.flatMap(wrapped) : belowTable)];
  return lines.length > 0 ? lines : ['The chart has no CRDs.'];
}
