// Lists the CRDs that a diff changes, each with its fields.
import type { CrdChangeView, DefaultView, ShipperView } from '../../diff/types.ts';
import type { Json } from '../../json.ts';
import { listOf } from '../../report/wording.ts';
import { capped, indented } from '../terminal.ts';

const MAX_VALUE_LENGTH = 60;
/** A value that is shortened keeps this many characters in front of its first difference. */
const CONTEXT_LENGTH = 20;

const valueText = (value: Json): string => (value === null ? 'none' : JSON.stringify(value));

/** Long defaults are shortened around the place where they begin to differ. */
function describeDefault({ path, from, to }: DefaultView): string {
  const [before, after] = [valueText(from), valueText(to)];
  const firstDifference = before.split('').findIndex((char, index) => char !== after[index]);
  const shortened = (text: string): string => {
    if (text.length <= MAX_VALUE_LENGTH) return text;
    const start = Math.max(firstDifference - CONTEXT_LENGTH, 0);
    const end = start + MAX_VALUE_LENGTH;
    return `${start > 0 ? '...' : ''}${text.slice(start, end).toWellFormed()}${end < text.length ? '...' : ''}`;
  };
  return `${path} changes its default from ${shortened(before)} to ${shortened(after)}`;
}

/** Lists up to `most` changes of each sort. A skipped CRD stays as it is, so none of its fields changes. */
export function fieldLines(crd: CrdChangeView, most: number): string[] {
  if (crd.action === 'skipped') return [];
  const list = (sign: string, items: readonly string[]): string[] =>
    capped(items, most).map((item) => `${sign} ${item}`);
  const removed = crd.removed.map((path) =>
    crd.retired.includes(path) ? `version ${path} is no longer served` : path,
  );
  return [
    ...list('-', removed),
    ...list('~', crd.defaults.map(describeDefault)),
    ...list('~', crd.stricter),
    ...list('+', crd.added),
  ];
}

/** Leaves out the CRDs that are unchanged, and the skipped ones in which no field would have come or gone. */
export const changedCrdsOf = ({ crds }: ShipperView): CrdChangeView[] =>
  crds.filter(
    ({ action, added, removed }) =>
      action !== 'unchanged' && (action !== 'skipped' || added.length + removed.length > 0),
  );

/** The reason for a refusal is left out where the report has named the objects that cause it. */
function headingOf({ name, action, reason }: CrdChangeView, { objects }: ShipperView): string {
  const isExplained = action === 'refused' && objects.some(({ misfit }) => misfit?.crd === name);
  return reason && !isExplained ? `${action}: ${reason}` : action;
}

/** Lists the CRDs of a release or a Kustomization under their action and its reason, the refused ones first. */
export function crdLines(shipper: ShipperView, mostFields: number): string[] {
  const crds = changedCrdsOf(shipper).sort((a, b) => Number(b.action === 'refused') - Number(a.action === 'refused'));
  return [...Map.groupBy(crds, (crd) => headingOf(crd, shipper))].flatMap(([heading, group]) => {
    const listed = group.map((crd) => ({ name: crd.name, fields: fieldLines(crd, mostFields) }));
    const withoutFields = listed.filter(({ fields }) => fields.length === 0).map(({ name }) => name);
    const lines = [
      ...listed.flatMap(({ name, fields }) => (fields.length > 0 ? [name, ...indented(fields)] : [])),
      ...(withoutFields.length > 0 ? [listOf(withoutFields, mostFields)] : []),
    ];
    return [heading, ...indented(lines)];
  });
}
