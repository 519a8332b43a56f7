// Reads who still depends on the API versions that a chart retires: the objects whose managedFields name one, and the
// Kustomizations and other HelmReleases that apply objects in one.
import type { CrdSpec } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { ApiError, isTransient } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { readHelmRecord } from '../../flux/helm-storage.ts';
import type { Target, Targets } from '../../flux/targets.ts';
import { usersInManifest, type User } from '../../inventory/users.ts';
import { METADATA } from '../../kube/client.ts';
import { keyOf } from '../../kube/objects.ts';
import type { CrdFacts, Usage, UsageDepth, VersionUser } from '../../plan/facts.ts';
import { KustomizationUsers } from './kustomization-users.ts';
import { summarizeObjects } from './object-summary.ts';
import type { Observer } from './observer.ts';
import type { ClusterReads } from './validators.ts';
import { countObjects, describeListFailure } from './stored-objects.ts';
import { splitManifest } from '../../chart/render/rendered.ts';

/** What blocks the removal of a version is appended to `blockingObjects` and `unwatched`. */
export interface UsageSources extends Pick<ClusterReads, 'blockingObjects' | 'unwatched'> {
  readonly api: FluxApi;
  readonly targets: Targets;
  readonly target: Target;
  readonly kustomizationUsers: KustomizationUsers;
  /** The namespace of the HelmRelease that is being planned. */
  readonly namespace: string;
  /** The HelmRelease that Helm is about to move off the old versions, as `namespace/name`. */
  readonly releaseBeingMoved?: string;
  /** Called with each other HelmRelease that the answer depends on. */
  readonly onOtherRelease?: (key: string) => void;
}

/** Returns the sources for one plan, which lists the Kustomizations once for all of its CRDs. */
export function usageSourcesOf(
  { api, targets, pendingRevisions }: Observer,
  target: Target,
  namespace: string,
  { blockingObjects, unwatched }: ClusterReads,
): UsageSources {
  const kustomizationUsers = new KustomizationUsers(api, target, pendingRevisions);
  return { api, targets, target, namespace, kustomizationUsers, blockingObjects, unwatched };
}

/**
 * Lists the versions in which a HelmRelease has deployed objects of this kind. The release's next upgrade starts from
 * Helm's record, so `written`, which comes from the objects' managedFields, counts only if the record cannot be read.
 */
async function versionsDeployed(
  key: string,
  written: string[],
  live: CrdSpec,
  sources: UsageSources,
): Promise<string[]> {
  sources.onOtherRelease?.(key);
  try {
    const release = await sources.api.release(key);
    if (!release) return [];
    const stored = await readHelmRecord((await sources.targets.of(release)).client, release, 'deployed');
    if (!stored) return written;
    return usersInManifest(release.metadata, splitManifest(stored.manifest ?? ''), live).map(({ version }) => version);
  } catch (error) {
    if (isTransient(error)) throw error;
    return written;
  }
}

/**
 * Users are found with the pod's identity. A tenant is told the name of one in another namespace only if the tenant's
 * own identity may get it.
 */
async function nameForTenant(
  user: Pick<User, 'kind' | 'namespace' | 'name'>,
  { api, target, namespace }: UsageSources,
): Promise<string | undefined> {
  const tenant = target.client.user;
  if (tenant === undefined || user.namespace === namespace) return keyOf(user);
  try {
    const path = await api.path(user.kind, user.namespace, user.name);
    return path && (await api.client.as(tenant).request(path, { accept: METADATA })) ? keyOf(user) : undefined;
  } catch (error) {
    if (isTransient(error)) throw error;
    return undefined;
  }
}

async function readAllUsage(
  live: CrdSpec,
  via: string,
  retired: readonly string[],
  sources: UsageSources,
): Promise<Usage | { failure: string }> {
  const { target, releaseBeingMoved, blockingObjects, unwatched } = sources;
  const { count, named, clients, releases, kustomizations, firstObjects } = await summarizeObjects(
    target.client,
    live,
    via,
  );
  const isRetired = ({ version }: { version: string }): boolean => retired.includes(version);
  // An object blocks if it names a retired version. Unless Helm is about to move the objects, so does any object.
  const blockingKeys = releaseBeingMoved ? retired : [...retired, undefined];
  blockingObjects.push(...blockingKeys.flatMap((version) => firstObjects.get(version) ?? []));

  const users: VersionUser[] = [];
  for (const [key, written] of releases) {
    const [namespace = '', name = ''] = key.split('/');
    const kind = 'HelmRelease';
    const deployed = key === releaseBeingMoved ? [] : await versionsDeployed(key, [...written], live, sources);
    for (const version of retired.filter((candidate) => deployed.includes(candidate)))
      users.push({ kind, version, name: await nameForTenant({ kind, namespace, name }, sources) });
  }
  const inGit = await sources.kustomizationUsers.of(live, retired, kustomizations);
  if ('failure' in inGit) return inGit;
  for (const user of inGit) {
    const { kind, version, hasDependencies, hasMovedInGit, isLocal } = user;
    // The Kustomizations of a remote cluster were listed with the release's own identity.
    const name = isLocal ? await nameForTenant(user, sources) : keyOf(user);
    users.push({ kind, version, hasDependencies, hasMovedInGit, name });
  }
  // One Kustomization is enough to keep a version, so only one is polled: if possible, one that has yet to move in Git.
  const unmovedFirst = inGit.toSorted((a, b) => Number(a.hasMovedInGit) - Number(b.hasMovedInGit));
  unwatched.push(
    ...retired.flatMap((version) => unmovedFirst.find((user) => user.version === version)?.isUnchanged ?? []),
  );
  return { count, named: named.filter(isRetired), clients: clients.filter(isRetired), users };
}

async function readCountOnly(live: CrdSpec, via: string, { target, blockingObjects }: UsageSources): Promise<Usage> {
  const { count, first } = await countObjects(target.client, live, via);
  if (first) blockingObjects.push(first);
  return { count, named: [], clients: [], users: [] };
}

/** Reads who depends on the `retired` versions of the live CRD. Only the objects' metadata is fetched. */
export async function readUsage(
  live: CrdSpec,
  retired: readonly string[],
  depth: UsageDepth,
  sources: UsageSources,
): Promise<CrdFacts['usage']> {
  const via = nearestServed(live);
  if (!via) return { depth, failure: 'its objects cannot be listed, since no version is served' };
  try {
    return {
      depth,
      ...(await (depth === 'any' ? readCountOnly(live, via, sources) : readAllUsage(live, via, retired, sources))),
    };
  } catch (error) {
    if (error instanceof ApiError) return { depth, failure: describeListFailure(error, live, sources.target.client) };
    throw error;
  }
}
