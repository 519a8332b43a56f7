// How far one reconcile may go, given who asks for it and how far helm-controller has come with the release.

/** Who wants the reconcile. With `turned-away` the watch asks whether the gate would now let helm-controller through. */
export type Trigger = 'gate' | 'watch' | 'turned-away';

/** Whether helm-controller has attempted the release's present inputs. */
export type AttemptStatus =
  /** helm-controller has attempted the inputs, or the gate has let it through with them. */
  | 'reached'
  /** helm-controller has attempted this spec and chart, with referenced values that may have changed since. */
  | 'unsure'
  | 'behind';

/** What the caller knows, and the HelmRelease does not tell. */
export interface Situation {
  readonly trigger: Trigger;
  /** The gate is there to stop helm-controller. */
  readonly gated: boolean;
  readonly attemptStatus: AttemptStatus;
  /** The CRDs were found in place under these very inputs. */
  readonly settled?: boolean;
  /** Helm is to upgrade the release whatever is deployed, as after `flux reconcile --force`. */
  readonly forceRequested?: boolean;
}

/** A command's view of a chart that Helm has yet to act on. */
export const NEXT_UPGRADE: Situation = { trigger: 'gate', gated: true, attemptStatus: 'behind', forceRequested: true };

export interface Position extends Situation {
  /** The release's status says that Helm has deployed this spec and chart. */
  readonly statusDeployed: boolean;
  readonly hasHistory: boolean;
  readonly correctsDrift?: boolean;
  /** The spec has changed, and yet helm-controller will leave Helm alone. */
  readonly inSync?: boolean;
}

export interface WritePermission {
  readonly mayWrite: boolean;
  /** There is no point in a plan, since helm-controller has yet to come with these inputs. */
  readonly tooEarly: boolean;
  /** Helm has deployed this very chart with these values. */
  readonly deployed: boolean;
  /** Helm will not apply the templated CRDs because of this reconcile, so they are neither written nor held for. */
  readonly templatesLeftToHelm: boolean;
}

/** With a gate, CRDs move to a new revision only while helm-controller waits at it. */
export function writePermissionFor(position: Position): WritePermission {
  const { trigger, gated, attemptStatus, statusDeployed, hasHistory } = position;
  const { settled = false, forceRequested = false, correctsDrift = false, inSync = false } = position;
  const isRepair = trigger === 'watch' && (attemptStatus === 'reached' || settled);
  const mayWrite = trigger === 'gate' || !gated || isRepair;
  const helmHasInputs = attemptStatus === 'reached' || (attemptStatus === 'unsure' && !gated);
  const deployed = helmHasInputs && statusDeployed && (!forceRequested || trigger === 'watch');
  const appliesNothing = (deployed || (inSync && !forceRequested)) && !correctsDrift;
  return {
    mayWrite,
    tooEarly: !mayWrite && trigger === 'watch' && attemptStatus === 'behind',
    deployed,
    templatesLeftToHelm: gated ? appliesNothing || trigger === 'watch' : helmHasInputs && hasHistory,
  };
}
