// The words of `flux-crds status` for the states that are no finding.
import type { Transition } from '../audit/states.ts';
import { listOf } from './wording.ts';

export function describeTransition(transition: Transition): string {
  if (transition.state === 'migrating')
    return 'Its objects are being rewritten in another version. If flux-crds migrate was interrupted, run it again';
  if ('keptFields' in transition)
    return `The guard keeps ${listOf(transition.keptFields, 3)}, which the last write left out. The next write drops what no object uses`;
  const { retiring, release } = transition;
  const kept = retiring.length > 0 ? `still serves ${retiring.join(', ')}` : 'still has fields or versions';
  return `The CRD ${kept}, which its chart has dropped. The sidecar narrows it once the release is Ready and nothing uses them. See what does: flux-crds plan --release ${release}`;
}
