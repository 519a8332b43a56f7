import type { AttemptStatus } from '../sidecar/state/attempts.ts';

/** Who wants the look. `turned-away` is the watch, asking whether the gate would now let helm-controller through. */
export type Trigger = 'gate' | 'watch' | 'turned-away';

export interface Position {
  readonly trigger: Trigger;
  readonly gated: boolean;
  readonly attemptStatus: AttemptStatus;
  /** The CRDs were found in place under these very inputs. */
  readonly settled: boolean;
  /** What the release's status says: that Helm has deployed this spec and chart, and that it has ever run. */
  readonly statusDeployed: boolean;
  readonly hasHistory: boolean;
  /** A forced reconcile is an upgrade, whatever is deployed. */
  readonly forceRequested?: boolean;
  readonly correctsDrift?: boolean;
  /** The spec has changed, and yet helm-controller will leave Helm alone. */
  readonly inSync?: boolean;
}

/** How far one look may go. */
export interface WritePermission {
  readonly mayWrite: boolean;
  /** There is no point in a plan, since helm-controller has yet to come with these inputs. */
  readonly tooEarly: boolean;
  readonly deployed: boolean;
  readonly templatesAreHelms: boolean;
}

/** With a gate, CRDs move to a new revision only while helm-controller waits at it. */
export function writePermissionFor(position: Position): WritePermission {
  const { trigger, gated, attemptStatus, settled, statusDeployed, hasHistory, forceRequested, correctsDrift, inSync } =
    position;
  const mayWrite = trigger === 'gate' || !gated || (trigger === 'watch' && (attemptStatus === 'reached' || settled));
  const helmHasInputs = attemptStatus === 'reached' || (attemptStatus === 'unsure' && !gated);
  const deployed = helmHasInputs && statusDeployed && (!forceRequested || trigger === 'watch');
  const appliesNothing = (deployed || (inSync === true && !forceRequested)) && !correctsDrift;
  return {
    mayWrite,
    tooEarly: !mayWrite && trigger === 'watch' && attemptStatus === 'behind',
    deployed,
    templatesAreHelms: gated ? appliesNothing || trigger === 'watch' : helmHasInputs && hasHistory,
  };
}
