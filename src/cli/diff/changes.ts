// Chooses which changes of a CRD's schema a report lists, and which it only counts.
import type { CrdChangeView, DefaultView } from '../../diff/types.ts';
import type { Json } from '../../json.ts';
import { counted } from '../../report/wording.ts';
import { capped } from '../terminal.ts';

/** A release's added paths and its stricter rules are each listed if it has at most this many. */
const FEW = 3;
const MAX_LINES = { brief: 5, full: 25 };
const MAX_VALUE_LENGTH = 80;

/** A CRD as a report shows it. */
export interface CrdReport extends Pick<CrdChangeView, 'name' | 'action' | 'reason'> {
  /** Counts the changes, as in `2 removed, 40 stricter, 7 added`. */
  readonly counts: string;
  /** The changes that are listed, each behind `-`, `~` or `+`. */
  readonly lines: readonly string[];
}

function formatValue(value: Json): string {
  const text = value === null ? 'none' : JSON.stringify(value);
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH).toWellFormed()}...` : text;
}

const defaultLine = ({ path, from, to }: DefaultView): string =>
  `~ ${path} changes its default from ${formatValue(from)} to ${formatValue(to)}`;

function linesOf(crd: CrdChangeView): Record<'removed' | 'defaults' | 'stricter' | 'added', string[]> {
  return {
    removed: crd.removed.map((path) =>
      crd.retired.includes(path) ? `- version ${path} is no longer served` : `- ${path}`,
    ),
    defaults: crd.defaults.map(defaultLine),
    stricter: crd.stricter.map((change) => `~ ${change}`),
    added: crd.added.map((path) => `+ ${path}`),
  };
}

/**
 * A brief report leaves it to the affected objects to show which rule matters. It still lists what is removed and each
 * changed default, because those also reach the objects that are not in the checkout.
 */
export function crdReports(crds: readonly CrdChangeView[], detail: keyof typeof MAX_LINES): CrdReport[] {
  const all = crds.map((crd) => ({ crd, ...linesOf(crd) }));
  const isListed = (kind: 'stricter' | 'added'): boolean =>
    detail === 'full' || all.reduce((sum, lines) => sum + lines[kind].length, 0) <= FEW;
  const listsStricter = isListed('stricter');
  const listsAdded = isListed('added');
  return all.map(({ crd: { name, action, reason }, removed, defaults, stricter, added }) => {
    const counts = [
      removed.length > 0 && `${removed.length} removed`,
      defaults.length > 0 && counted(defaults.length, 'changed default'),
      stricter.length > 0 && `${stricter.length} stricter`,
      added.length > 0 && `${added.length} added`,
    ];
    const lists = [removed, defaults, listsStricter ? stricter : [], listsAdded ? added : []];
    const lines = lists.flatMap((list) => capped(list, MAX_LINES[detail]));
    return { name, action, reason, counts: counts.filter(Boolean).join(', '), lines };
  });
}
