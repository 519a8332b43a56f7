// The sidecar's own writes, and the status that helm-controller sets as it starts, trigger the watch right after a release
// has passed the gate. Planning again would find nothing new, and would take the CPU from Helm.
import type { ApplyResult } from '../../apply/apply.ts';
import { hasKeepPolicy } from '../../crd/marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { historyOf } from '../../flux/release.ts';
import { conditionOf } from '../../flux/types.ts';
import { digestOf } from '../../json.ts';
import type { ReleaseInputs } from '../../observe/cluster/inputs.ts';
import { listOwned } from '../../observe/cluster/live-crds.ts';
import type { ClusterPlan } from '../../observe/cluster/observer.ts';
import { helmWillAct } from '../../plan/intent.ts';
import type { Outcome } from '../../report/outcome.ts';

/** The gate's outcome for a release that Helm is about to install or upgrade, and what that outcome rests on. */
export interface GatePass {
  readonly outcome: Outcome;
  readonly release: string;
  readonly crds: string;
  /**
   * Set for a first install. No rollback can follow one, so the CRDs that Helm creates need no `keep` until it is done,
   * and only these others count.
   */
  readonly only?: readonly string[];
}

const digestRelease = ({ key, release }: ReleaseInputs): string => digestOf([key, historyOf(release)[0]]);

/** A CRD's generation changes with its spec, and not with its status. */
const digestCrds = (crds: Iterable<CrdMetadata>): string =>
  digestOf([...crds].map((crd) => [crd.name, crd.uid, crd.generation, hasKeepPolicy(crd)].join(' ')).sort());

/** Returns undefined unless Helm goes on to act, and only a change of a CRD could alter the outcome. */
export function gatePassOf(
  outcome: Outcome,
  inputs: ReleaseInputs,
  { plan, owned }: ClusterPlan,
  applied: ApplyResult | undefined,
): GatePass | undefined {
  if (outcome.kind !== 'pass' || outcome.volatile || plan.crds.length === 0 || !helmWillAct(plan.intent))
    return undefined;
  const latest = new Map([...owned.map((crd) => [crd.name, crd] as const), ...(applied?.written ?? [])]);
  const only = plan.intent.kind === 'install' ? [...latest.keys()] : undefined;
  return { outcome, release: digestRelease(inputs), crds: digestCrds(latest.values()), only };
}

/** Tells whether Helm is still at work on what has passed the gate, and has not yet changed a CRD of the release. */
export async function stillStands(pass: GatePass, inputs: ReleaseInputs): Promise<boolean> {
  const { release, target } = inputs;
  if (conditionOf(release, 'Reconciling')?.status !== 'True' || pass.release !== digestRelease(inputs)) return false;
  const owned = await listOwned(target.client, release.metadata);
  return digestCrds(owned.filter(({ name }) => pass.only?.includes(name) ?? true)) === pass.crds;
}
