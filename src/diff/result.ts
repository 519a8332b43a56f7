// Sums up what `diff` has found as its result, from which the exit code follows.
import { byWorstResult, worstResult } from '../plan/result.ts';
import type { DiffView, ObjectView, ShipperView } from './types.ts';

/** `objectsChecked` counts only the edited objects that no release or Kustomization has counted. */
type Parts = Omit<DiffView, 'result' | 'complete' | 'error'>;

/** What becomes of an affected object. */
export type Fate = 'deleted' | 'misfit' | 'unapplied' | 'removed' | 'withoutCrd';

export function fateOf({ deleted, removed, protection, withoutCrd, misfit }: ObjectView): Fate {
  if (deleted) return removed && !protection ? 'removed' : 'deleted';
  if (withoutCrd) return 'withoutCrd';
  return misfit ? 'misfit' : 'unapplied';
}

export const isRefusal = (view: ObjectView): boolean => !['removed', 'withoutCrd'].includes(fateOf(view));

/** The releases and Kustomizations of a diff, the worst first. */
export const shippersOf = ({
  releases,
  kustomizations,
}: Pick<DiffView, 'releases' | 'kustomizations'>): ShipperView[] =>
  [...releases, ...kustomizations].sort(byWorstResult);

export function diffView({ objectsChecked, ...parts }: Parts): DiffView {
  const shippers = shippersOf(parts);
  const error = [...shippers, ...parts.notFollowed].some((part) => part.error);
  // Several releases may ship one CRD, whose objects count once.
  const checked = new Map(shippers.flatMap((shipper) => Object.entries(shipper.checked)));
  const hasReadAll = parts.notRendered.length + parts.notRead.length === 0;
  const complete = !error && hasReadAll && shippers.every(({ compared }) => compared);
  const results = shippers.map(({ result }) => result);
  return {
    result: worstResult([...results, error ? 'error' : 'unchanged', complete ? 'unchanged' : 'changes']),
    complete,
    error,
    objectsChecked: [...checked.values()].reduce((sum, count) => sum + count, objectsChecked),
    ...parts,
  };
}

/** Under --strict, a change that was not compared is an error. */
export const strictly = (view: DiffView): DiffView =>
  view.complete ? view : { ...view, error: true, result: worstResult([view.result, 'error']) };
