import { historyOf } from '../flux/release.ts';
import { METADATA } from '../kube/client.ts';
import { crdPath, type KubeObject } from '../kube/objects.ts';
import { digestOf } from '../json.ts';
import { attemptOf } from './attempts.ts';
import type { Outcome } from './outcome.ts';
import type { Inputs } from './plan/inputs.ts';
import { listOwned, type Plan } from './plan/planner.ts';
import type { Observation } from './plan/stored-objects.ts';

/** An outcome with what it rests on. Checking that costs a request or two, and no download. */
export interface Memo {
  readonly key: string;
  readonly outcome: Outcome;
  /** A digest of the CRDs that the release owns. Undefined if the cluster was never looked at. */
  readonly owned: string | undefined;
  readonly observations: readonly Observation[];
}

const keyOf = ({ key, release }: Inputs): string =>
  digestOf([key, attemptOf(release), historyOf(release).map(({ version, status }) => [version, status])]);

const digestOwned = (owned: readonly KubeObject['metadata'][]): string =>
  digestOf(owned.map(({ name, resourceVersion }) => `${name} ${resourceVersion}`).sort());

export function memoize(inputs: Inputs, outcome: Outcome, plan: Plan | undefined): Memo {
  const isListed = (name: string, version: string | undefined): boolean =>
    plan?.owned.some((crd) => crd.name === name && crd.resourceVersion === version) ?? false;
  const observations = (plan?.crds ?? []).flatMap(({ name, live, witness }) => [
    ...(isListed(name, live?.resourceVersion) ? [] : [{ path: crdPath(name), resourceVersion: live?.resourceVersion }]),
    ...(witness ? [witness] : []),
  ]);
  return { key: keyOf(inputs), outcome, owned: plan && digestOwned(plan.owned), observations };
}

export const isAbout = (memo: Memo, inputs: Inputs): boolean => memo.key === keyOf(inputs);

/** Checks with the release's own identity, so an answer never outlives the permission that it was read with. */
export async function stillHolds(
  { owned, observations }: Memo,
  { target: { client }, release }: Inputs,
): Promise<boolean> {
  const checks = [
    ...(owned === undefined ? [] : [listOwned(client, release.metadata).then((crds) => digestOwned(crds) === owned)]),
    ...observations.map(
      async ({ path, resourceVersion }) =>
        (await client.find<KubeObject>(path, { accept: METADATA }))?.metadata.resourceVersion === resourceVersion,
    ),
  ];
  // Whatever failed here fails again in the full evaluation, which reports it.
  return (await Promise.allSettled(checks)).every((check) => check.status === 'fulfilled' && check.value);
}
