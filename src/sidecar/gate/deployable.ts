// A request at the gate names only a source, so a hold of one release stops every release that shares that source. That
// protects nothing if Helm could not deploy the held release anyway, so this file leaves such a release out.
import { mapConcurrently } from '../../concurrency.ts';
import { readConfig } from '../../flux/annotations.ts';
import { releaseKey } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import type { ReadOptions } from '../../observe/cluster/inputs.ts';
import { waitingOutcome, type Outcome } from '../../report/outcome.ts';
import type { Reconciler } from '../reconciler.ts';

/** A release that asks for our checks, and uses the requested source. */
export interface Consumer {
  readonly release: HelmRelease;
  readonly readOptions: ReadOptions;
}

/** Reconciles the releases, and returns the outcomes of all but those that share their source and cannot be deployed. */
export async function reconcileDeployable(
  reconciler: Reconciler,
  consumers: readonly Consumer[],
  deadline: AbortSignal,
): Promise<{ key: string; outcome: Outcome }[]> {
  const isLeftOut = async ({ release, readOptions }: Consumer): Promise<boolean> =>
    !readOptions.isCaller && (await reconciler.leaveToFail(release, readOptions));

  // A reconcile against a cluster that stays silent takes minutes, so a release that has just failed is asked first.
  const skipped = new Set<Consumer>();
  const retrying = consumers.filter(({ release }) => reconciler.isRetrying(release));
  await Promise.all(retrying.map(async (consumer) => (await isLeftOut(consumer)) && skipped.add(consumer)));

  const reconciled = await mapConcurrently(consumers, async (consumer) => {
    const { release, readOptions } = consumer;
    return {
      consumer,
      outcome: skipped.has(consumer) ? undefined : await reconciler.fromGate(release, readOptions, deadline),
    };
  });

  // This question comes after all other work, so that Helm cannot have gained access while that work went on.
  const results = await Promise.all(
    reconciled.map(async ({ consumer, outcome }) => {
      const { release } = consumer;
      const stopsOthers = outcome === undefined || outcome.kind === 'hold' || outcome.kind === 'retry';
      if (stopsOthers && (await isLeftOut(consumer))) return [];
      if (outcome) return [{ key: releaseKey(release), outcome }];
      reconciler.turnAway(release);
      const waiting = waitingOutcome({ waiting: 'its cluster has only just answered' }, readConfig(release));
      return [{ key: releaseKey(release), outcome: { ...waiting, kind: 'retry' as const } }];
    }),
  );
  return results.flat();
}
