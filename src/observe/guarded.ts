// Tells whether the sidecar's guard protects a CRD of a release, so that the gate need not.
import type { Marks } from '../crd/types.ts';
import { guardCoverageOf } from '../flux/guard.ts';
import type { ObserveContext } from './context.ts';

/** `copies` are the live CRD and the chart's copy, either of which may switch the guard off. */
export async function isGuarded(copies: readonly Marks[], { source, chart, intent }: ObserveContext): Promise<boolean> {
  const owner = { kind: 'HelmRelease', object: chart.release };
  return guardCoverageOf(copies, [owner], () => intent.lossAccepted).kind === 'covered' && source.guardWorks();
}
