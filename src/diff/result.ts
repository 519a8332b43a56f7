// Sums up what `diff` has found as its result, from which the exit code follows.
import { byWorstResult, worstResult } from '../plan/result.ts';
import type { DiffView, ShipperView } from './types.ts';

type Findings = Omit<DiffView, 'result' | 'complete' | 'objectsChecked' | 'notChecked'> &
  Partial<Pick<DiffView, 'notChecked'>>;

/** The releases and Kustomizations of a diff, the worst first. */
export const shippersOf = ({ releases, kustomizations }: Findings): ShipperView[] =>
  [...releases, ...kustomizations].sort(byWorstResult);

export function diffView(findings: Findings): DiffView {
  const shippers = shippersOf(findings);
  const hasError = findings.notFollowed.some(({ error }) => error);
  // Several releases may ship one CRD, whose objects count once.
  const checked = new Map(shippers.flatMap((shipper) => Object.entries(shipper.checked)));
  return {
    result: worstResult([...shippers.map(({ result }) => result), hasError ? 'error' : 'unchanged']),
    complete: !hasError && findings.notRendered.length === 0 && shippers.every(({ compared }) => compared),
    objectsChecked: [...checked.values()].reduce((sum, count) => sum + count, 0),
    notChecked: [],
    ...findings,
  };
}

/** Under --strict, a change that was not compared is an error. */
export const strictly = (view: DiffView): DiffView =>
  view.complete ? view : { ...view, result: worstResult([view.result, 'error']) };
