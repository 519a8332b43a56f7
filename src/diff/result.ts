// Sums up what `diff` has found as its result, from which the exit code follows.
import { byWorstResult, worstResult } from '../plan/result.ts';
import type { DiffView, ShipperView } from './types.ts';

/** `objectsChecked` counts only the edited objects that no release or Kustomization has counted. */
type Findings = Omit<DiffView, 'result' | 'complete' | 'objectsChecked' | 'notChecked'> &
  Partial<Pick<DiffView, 'objectsChecked' | 'notChecked'>>;

/** The releases and Kustomizations of a diff, the worst first. */
export const shippersOf = ({ releases, kustomizations }: Findings): ShipperView[] =>
  [...releases, ...kustomizations].sort(byWorstResult);

export function diffView({ objectsChecked = 0, notChecked = [], ...findings }: Findings): DiffView {
  const shippers = shippersOf(findings);
  const hasError = findings.notFollowed.some(({ error }) => error);
  // Several releases may ship one CRD, whose objects count once.
  const checked = new Map(shippers.flatMap((shipper) => Object.entries(shipper.checked)));
  const hasReadAll = findings.notRendered.length + findings.notRead.length === 0;
  const complete = !hasError && hasReadAll && shippers.every(({ compared }) => compared);
  const results = shippers.map(({ result }) => result);
  return {
    result: worstResult([...results, hasError ? 'error' : 'unchanged', complete ? 'unchanged' : 'changes']),
    complete,
    objectsChecked: [...checked.values()].reduce((sum, count) => sum + count, objectsChecked),
    notChecked,
    ...findings,
  };
}

/** Under --strict, a change that was not compared is an error. */
export const strictly = (view: DiffView): DiffView =>
  view.complete ? view : { ...view, result: worstResult([view.result, 'error']) };
