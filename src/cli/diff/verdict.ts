// Writes the lines that a report opens with. They hold no text from a chart or a checkout, so they need no escaping.
import { shippersOf } from '../../diff/result.ts';
import type { DiffView, ShipperView } from '../../diff/types.ts';
import { applierKindOf } from '../../repo/objects.ts';
import { counted } from '../../report/wording.ts';
import { isNotable, unexplainedHold } from './view.ts';

const countDistinct = (names: readonly string[]): number => new Set(names).size;

const countObjects = (objects: ShipperView['objects']): number =>
  countDistinct(objects.map(({ kind, object, release = '' }) => `${kind} ${object} ${release}`));

export function verdictOf(view: DiffView): string {
  const { result, releases, kustomizations, unchanged, notFollowed, notRendered, notRead } = view;
  const shippers = shippersOf(view);
  const objects = shippers.flatMap((shipper) => shipper.objects);
  const crds = shippers.flatMap((shipper) => shipper.crds);
  const countCrds = (action: string): number =>
    countDistinct(crds.filter((crd) => crd.action === action).map(({ name }) => name));
  const unreadResourceSets = notRead.filter((label) => applierKindOf(label) === 'ResourceSet').length;
  const parts: [count: number, noun: string, verb: string][] = [
    [countObjects(objects.filter(({ deleted }) => deleted)), 'object', 'would be deleted'],
    [countObjects(objects.filter(({ deleted }) => !deleted)), 'object', 'would be pruned or rejected'],
    [releases.flatMap(unexplainedHold).length, 'release', 'would be held'],
    [countCrds('refused'), 'CRD change', 'would be refused'],
    [countDistinct(shippers.flatMap(({ deleted }) => deleted)), 'CRD', 'would be deleted'],
    [countCrds('upgrade'), 'CRD', 'would be upgraded'],
    [countCrds('create'), 'CRD', 'would be created'],
    [releases.filter(({ compared }) => !compared).length, 'release', 'not compared in full'],
    [kustomizations.filter(({ compared }) => !compared).length, 'changed Kustomization', 'not compared'],
    [notFollowed.filter(({ error }) => error).length, 'Kustomization', 'not built, and so not compared'],
    [notRendered.length, 'release', 'not rendered, and so not compared'],
    [notRead.length - unreadResourceSets, 'Kustomization', 'not searched for objects'],
    [unreadResourceSets, 'ResourceSet', 'not searched for objects'],
  ];
  const facts = parts.flatMap(([count, noun, verb]) => (count > 0 ? [`${counted(count, noun)} ${verb}`] : []));
  const head = { refused: 'Refused', error: 'Incomplete', changes: 'Changes', unchanged: 'No CRD changes' }[result];
  const total = releases.length + (unchanged ?? 0);
  const scope = unchanged === null || total === 0 ? '' : ` ${releases.length} of ${counted(total, 'release')} changed.`;
  return `${[head, facts.join(', ')].filter(Boolean).join(': ')}.${scope}`;
}

/** The line under the verdict, if any. It counts the objects that were checked, and the releases that are not listed. */
export function tallyLines(view: DiffView): string[] {
  const { objectsChecked, releases, unchanged, notRendered, notRead } = view;
  if (unchanged === null) return [];
  const shippers = shippersOf(view);
  const affected = countObjects(shippers.flatMap(({ objects }) => objects));
  const changesCrds = shippers.some(
    ({ crds, deleted }) => deleted.length > 0 || crds.some(({ action }) => !['unchanged', 'skipped'].includes(action)),
  );
  const quiet = releases.filter((release) => !isNotable(release)).length;
  const sentences = [
    ...(changesCrds ? [`${counted(objectsChecked, 'object')} checked, ${affected || 'none'} affected.`] : []),
    ...(notRendered.length + notRead.length > 0 ? ['There may be more, which were not checked.'] : []),
    ...(quiet > 0 ? [`No CRD changes in ${counted(quiet, 'changed release')}.`] : []),
  ];
  return sentences.length > 0 ? [sentences.join(' ')] : [];
}

/** Says what only a cluster could tell. */
export function unknownLines(view: DiffView): string[] {
  const unknown = [...new Set(shippersOf(view).flatMap((shipper) => shipper.unknown))].sort();
  return unknown.length > 0 ? [`Not known without a cluster: ${unknown.join('; ')}.`] : [];
}
