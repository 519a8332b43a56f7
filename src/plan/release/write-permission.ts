// Decides whether a reconcile may write CRDs, given what triggered it and how far helm-controller has come.

/**
 * What started a reconcile. With `turned-away`, the watch checks whether the gate would now let a held release through.
 */
export type Trigger = 'gate' | 'watch' | 'turned-away';

/** Whether helm-controller has attempted the release's present inputs. */
export type AttemptStatus =
  /** helm-controller has attempted the inputs, or the gate has let it through with them. */
  | 'reached'
  /** helm-controller has attempted this spec and chart, with referenced values that may have changed since. */
  | 'unsure'
  | 'behind';

/** What the caller knows about a reconcile, beyond what the HelmRelease shows. */
export interface Situation {
  readonly trigger: Trigger;
  /** helm-controller's chart downloads go through the gate. */
  readonly gated: boolean;
  readonly attemptStatus: AttemptStatus;
  /** The CRDs were found in place under these very inputs. */
  readonly settled?: boolean;
  /** Helm is to upgrade the release whatever is deployed, as after `flux reconcile --force`. */
  readonly forceRequested?: boolean;
}

/** The situation that the CLI commands assume: Helm has yet to act on the chart. */
export const NEXT_UPGRADE: Situation = { trigger: 'gate', gated: true, attemptStatus: 'behind', forceRequested: true };

/** The caller's situation, with what the HelmRelease shows. */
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
  /** A plan would be of no use, because helm-controller has not come to the gate with these inputs yet. */
  readonly tooEarly: boolean;
  /** Helm has deployed this very chart with these values. */
  readonly deployed: boolean;
  /**
   * This reconcile does not lead Helm to apply the templated CRDs, so they are not written and cannot hold the release.
   */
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
