// Finds out what a migration would do to the objects, mostly before the storage version moves. Nothing here writes.
import { compare } from '../crd/compare.ts';
import type { LiveCrd } from '../crd/types.ts';
import { hasWebhook, nearestServed, servedVersions, storageOf, storedVersionsOf } from '../crd/versions.ts';
import { withStorage } from '../crd/widen.ts';
import { isTransient } from '../errors.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { tryConversion } from '../observe/cluster/conversion.ts';
import { inspectObjects } from '../observe/cluster/stored-objects.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { ObjectWriter, type CustomResource, type WholeResource } from './object-writer.ts';
import { describeFailure, rootRules, type Obstacle } from './obstacle.ts';
import { Overtaken, runPass, type PassOptions, type PassResult } from './pass.ts';

/** Lists the served versions that objects may still be stored in, and must leave. */
const servedVersionsToLeave = (live: LiveCrd, { from }: Migration): string[] =>
  servedVersions(live.spec).filter((name) => from.includes(name) && storedVersionsOf(live).includes(name));

/** Lists the versions from which objects make a round trip, which is the only way to tell what a webhook drops. */
export function roundTripVersions(live: LiveCrd, migration: Migration): string[] {
  const { storage, writesObjects, onlyMovesStorage } = migration;
  const convertsObjects = storage && (writesObjects || onlyMovesStorage);
  return convertsObjects && hasWebhook(live.spec) ? servedVersionsToLeave(live, migration) : [];
}

/** Takes each object from `version` to the storage version and back in a dry run, once the storage version has moved. */
export function runRoundTrips(
  client: KubeClient,
  live: LiveCrd,
  version: string,
  options: Pick<PassOptions<WholeResource>, 'stopAt' | 'beforePage'>,
): Promise<PassResult> {
  const writer = new ObjectWriter(client, live);
  const visit = (object: WholeResource): Promise<Obstacle | undefined> =>
    writer.roundTrip(object.metadata, version, object);
  return runPass(client, { ...options, path: writer.path(version), visit });
}

/** Finds all that would stop a migration if its loss were not accepted. A check that cannot run is one more finding. */
export async function findAcceptedLosses(
  client: KubeClient,
  live: LiveCrd,
  migration: Migration,
  beforePage: () => Promise<void>,
): Promise<Refusal[]> {
  // Where a chart removes a version, the plan has found the pruned values already, and reports them.
  const losses = migration.routine ? await prunedValues(client, live, migration) : [];
  try {
    for (const version of roundTripVersions(live, migration))
      losses.push(...(await runRoundTrips(client, live, version, { stopAt: [], beforePage })).left.refusals);
    return losses;
  } catch (error) {
    if (error instanceof Overtaken || isTransient(error)) throw error;
    return [...losses, { kind: 'unchecked', message: describeFailure(error) }];
  }
}

/** Finds the stored values that the new storage version would prune. With a webhook, the schemas cannot tell. */
export async function prunedValues(
  client: KubeClient,
  live: LiveCrd,
  { from, storage }: Migration,
): Promise<Refusal[]> {
  if (!storage || hasWebhook(live.spec)) return [];
  const versions = withStorage(live, storage.to, undefined, false).filter(({ name }) => !from.includes(name));
  const { objects } = await inspectObjects(client, live.spec, compare(live, { ...live.spec, versions }), () => false);
  if ('failure' in objects) return [{ kind: 'unchecked', message: objects.failure }];
  return objects.losses.flatMap((loss) => (loss.exemption ? [] : [{ kind: 'loss', loss } as const]));
}

/** A migration cannot begin with one of these obstacles. An object that admission refuses is left for later. */
const BLOCKING: readonly Obstacle['kind'][] = ['schema', 'conversion'];

/**
 * Rewrites the objects in a dry run. One page shows a missing permission. A real migration tries every object only if
 * the new version has rules on its root, which reject even a write that changes nothing.
 */
async function findUnwritable(
  client: KubeClient,
  live: LiveCrd,
  migration: Migration,
  isDryRun: boolean,
): Promise<Refusal[]> {
  const { spec } = live;
  const to = migration.storage?.to ?? storageOf(spec);
  const nearest = nearestServed(spec) ?? to;
  const version = servedVersions(spec).includes(to) ? to : nearest;
  const writer = new ObjectWriter(client, live);
  const isStoredIn = (name: string): boolean => storedVersionsOf(live).every((stored) => stored === name);
  const { left } = await runPass<CustomResource>(client, {
    path: writer.path(servedVersionsToLeave(live, migration)[0] ?? nearest),
    accept: METADATA_LIST,
    visit: (object) => writer.rewrite(object, { version, isStoredIn, dryRun: 'All' }),
    stopAt: BLOCKING,
    maxObjects: isDryRun || rootRules(spec, version).length > 0 ? undefined : 1,
  });
  return isDryRun || left.firstWith(BLOCKING) ? left.refusals : [];
}

/** Returns the reasons not to begin. With `isDryRun`, they include the objects that a migration would leave behind. */
export async function prove(
  client: KubeClient,
  live: LiveCrd,
  migration: Migration,
  isDryRun = false,
): Promise<Refusal[]> {
  const { storage, from, writesObjects, onlyMovesStorage } = migration;
  if (!writesObjects || onlyMovesStorage || (!storage && !isDryRun)) return [];
  if (storage && hasWebhook(live.spec)) {
    const { failure } = (await tryConversion(client, live.spec, storage.to, from)) ?? {};
    if (failure) return [{ kind: 'conversion', message: failure }];
  }
  // Where a chart removes a version, the plan has checked for pruned values already, and knows which of them are
  // exempt.
  const isUnchecked = storage?.by === 'command' || (migration.routine && !migration.lossAccepted);
  const pruned = isUnchecked ? await prunedValues(client, live, migration) : [];
  return pruned.length > 0 ? pruned : findUnwritable(client, live, migration, isDryRun);
}
