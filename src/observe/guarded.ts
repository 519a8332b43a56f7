// Tells whether the sidecar's guard protects a CRD of a release, so that the gate need not.
import type { Marks } from '../crd/types.ts';
import { isGuardOff } from '../flux/annotations.ts';
import type { ObserveContext } from './context.ts';

/** `copies` are the live CRD and the chart's copy, either of which may switch the guard off. */
export async function isGuarded(copies: readonly Marks[], { source, chart, intent }: ObserveContext): Promise<boolean> {
  return !intent.lossAccepted && ![chart.release.metadata, ...copies].some(isGuardOff) && (await source.guardWorks());
}
