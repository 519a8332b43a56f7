// Records in which state the gate has left a release's CRDs, so that later reconciles can confirm it without a new plan.
import { hasKeepPolicy } from '../../crd/marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { revisionOf } from '../../observe/cluster/live-crds.ts';
import { recheckOfCrds, type Recheck } from '../../observe/cluster/validators.ts';
import { helmWillAct } from '../../plan/intent.ts';
import type { Outcome } from '../../report/outcome.ts';
import type { PlanResult } from '../plan-and-apply.ts';

/** The outcome with which the gate has last let a release through, or would have if its check had ended in time. */
export interface GatePass {
  readonly outcome: Outcome;
  /** These confirm that the CRDs are as the gate has left them. */
  readonly rechecks: readonly Recheck[];
  /** These allow for what Helm goes on to do. The key is absent if the watch has work of its own in the meantime. */
  readonly rechecksWhileHelmActs?: readonly Recheck[];
  /** The signal aborts if the gate answers "not yet" for lack of time, which makes this a late pass. */
  readonly deadline: AbortSignal;
}

/** The changes to a release's CRDs that Helm is expected to make, and that call for no work of ours. */
interface ChangesByHelm {
  /** Helm writes the specs of these CRDs. */
  readonly specs: readonly string[];
  readonly createsCrds: boolean;
}

function rechecksAfterApply(
  { observed, applied }: NonNullable<PlanResult['work']>,
  client: KubeClient,
  { specs, createsCrds }: ChangesByHelm = { specs: [], createsCrds: false },
): Recheck[] {
  const { written = new Map<string, CrdMetadata>(), marked = [], refused = [] } = applied ?? {};
  const states = new Map<string, string | undefined>();
  // The API server writes a CRD's status after each change of its spec, so a resourceVersion would not last.
  const stateOf = (crd: CrdMetadata, isKept = hasKeepPolicy(crd)): string =>
    [specs.includes(crd.name) ? crd.uid : revisionOf(crd), crd.deletionTimestamp, isKept].join(' ');
  for (const [name, crd] of [...observed.liveCrds, ...written]) {
    // Each CRD that the steps have changed has got `keep`, unless the cluster has refused that.
    const gotKeep = (written.has(name) || marked.includes(name)) && !refused.some((step) => step.name === name);
    states.set(name, crd && stateOf(crd, gotKeep || hasKeepPolicy(crd)));
  }
  const stateUnlessCreated = (crd: CrdMetadata): string | undefined =>
    createsCrds && states.get(crd.name) === undefined ? undefined : stateOf(crd);
  return states.size > 0 ? [recheckOfCrds(client, observed.plan.intent.release, states, stateUnlessCreated)] : [];
}

export function gatePassOf(result: PlanResult, client: KubeClient, deadline: AbortSignal): GatePass | undefined {
  const { outcome, work } = result;
  if (outcome.kind !== 'pass' || !work) return undefined;
  const { crds, intent } = work.observed.plan;
  const pass = { outcome, deadline, rechecks: rechecksAfterApply(work, client) };
  const watchHasWork = outcome.volatile || work.isMigrating;
  if (watchHasWork || crds.length === 0 || !helmWillAct(intent)) return pass;
  const changesByHelm = {
    specs: crds.filter(({ templated }) => templated).map(({ name }) => name),
    // No rollback can follow a first install, so the CRDs that Helm creates need no `keep` until it is done.
    createsCrds: intent.kind === 'install',
  };
  return { ...pass, rechecksWhileHelmActs: rechecksAfterApply(work, client, changesByHelm) };
}
