// Writes the sentence that a report opens with. It holds no text from a chart or a checkout, so it needs no escaping.
import { fateOf, isRefusal, shippersOf, type Fate } from '../../diff/result.ts';
import type { DiffView } from '../../diff/types.ts';
import { applierKindOf } from '../../repo/objects.ts';
import { counted } from '../../report/wording.ts';

const HEADS = { refused: 'Refused', error: 'Error', changes: 'Changes' };
const MOST_FINDINGS = 2;

const clause = (names: readonly string[], noun: string, predicate: string): string[] =>
  names.length > 0 ? [`${counted(new Set(names).size, noun)} ${predicate}`] : [];

/** Lists what the diff has found, the worst first. A refusal names only its causes. */
function findingsOf(view: DiffView): string[] {
  const shippers = shippersOf(view);
  const objects = Object.groupBy(
    shippers.flatMap((shipper) => shipper.objects),
    fateOf,
  );
  const objectClause = (fate: Fate, predicate: string): string[] => {
    const names = [...new Set(objects[fate]?.map(({ kind, object }) => `${kind} ${object}`))];
    // A long list is cut off, and must not hide a volume's data.
    const claims = names.filter((name) => name.startsWith('PersistentVolumeClaim ')).length;
    const ofClaims = claims > 0 ? ` (${counted(claims, 'PersistentVolumeClaim')})` : '';
    return clause(names, 'object', predicate + ofClaims);
  };
  const crdsWith = (...actions: string[]): string[] =>
    shippers.flatMap(({ crds }) => crds.filter(({ action }) => actions.includes(action)).map(({ name }) => name));
  // Where objects are the cause, the guard may let the release pass, and the objects are the finding in either case.
  const held = view.releases
    .filter((release) => release.held && !release.objects.some(isRefusal))
    .map(({ release }) => release ?? '');
  const deletedCrds = shippers.flatMap(({ deleted }) => deleted);

  const harms = [
    ...objectClause('deleted', 'would be deleted'),
    ...objectClause('misfit', 'would not fit the CRD'),
    ...objectClause('unapplied', 'could not be applied'),
    ...clause(held, 'release', 'would be held'),
  ];
  if (view.result === 'refused')
    return harms.length > 0 ? harms : clause(crdsWith('refused'), 'CRD', 'could not be applied');
  const broken = view.notFollowed.filter(({ error }) => error).map(({ subject }) => subject);
  return [
    ...[...Map.groupBy(broken, applierKindOf)].flatMap(([kind, labels]) => clause(labels, kind, 'would fail')),
    ...objectClause('removed', 'would be removed'),
    ...clause(deletedCrds, 'CRD', 'would be deleted'),
    ...objectClause('withoutCrd', 'would have no CRD in the repo'),
    ...clause(crdsWith('upgrade'), 'CRD', 'would be upgraded'),
    ...clause(crdsWith('create'), 'CRD', 'would be created'),
  ];
}

/** Says how many objects stand behind "no object is affected". */
function tallyOf({ objectsChecked, notChecked }: DiffView): string {
  const leftOut = notChecked.reduce((sum, { objects }) => sum + objects, 0);
  if (leftOut > 0) return ` (${objectsChecked} checked, and ${leftOut} with a CRD or a value that is not known)`;
  return objectsChecked > 0 ? ` (${objectsChecked} checked)` : '';
}

export function verdictOf(view: DiffView): string {
  const { result, complete, unchanged } = view;
  const hasObjects = unchanged !== null;
  const isSound = result !== 'refused' && shippersOf(view).every(({ objects }) => objects.length === 0);
  const clauses = result === 'unchanged' ? ['No CRD changes'] : findingsOf(view).slice(0, MOST_FINDINGS);
  if (!complete) clauses.push('some of the change was not compared');
  else if (hasObjects && isSound) clauses.push(`no object is affected${tallyOf(view)}`);
  const sentence = [clauses.slice(0, -1).join(', '), ...clauses.slice(-1)].filter(Boolean).join(', and ');
  return result === 'unchanged' ? `${sentence}.` : `${HEADS[result]}: ${sentence || 'see below'}.`;
}
