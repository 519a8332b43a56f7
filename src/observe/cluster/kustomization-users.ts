// Finds the Kustomizations that apply objects of a CRD to a release's target cluster. The local ones are listed with
// the pod's identity, as all of Flux's objects are, so that a tenant's upgrade cannot break what the tenant cannot see.
import { once } from '../../concurrency.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { hasStatus } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import { parseKustomization, type Kustomization } from '../../flux/kustomizations.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import { usersAmongKustomizations, type CrdNames, type User } from '../../inventory/users.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, resourcePath } from '../../kube/objects.ts';
import type { Recheck } from './validators.ts';
import type { PendingRevisions } from './pending-revisions.ts';

const API_VERSION = 'kustomize.toolkit.fluxcd.io/v1';

export interface KustomizationUser extends Omit<User, 'objects'> {
  /** The Kustomization is in the cluster that runs the HelmRelease, and not in a remote one. */
  readonly isLocal: boolean;
  readonly hasDependencies: boolean;
  /** Git has left the version, and only `dependsOn` keeps Flux from applying that. */
  readonly hasMovedInGit: boolean;
  readonly isUnchanged: Recheck;
}

const pathOf = (namespace?: string, name?: string): string =>
  resourcePath(API_VERSION, 'kustomizations', namespace, name);

/** Picks one entry of an inventory for each version of each kind that may be custom. The group of a CRD has a dot. */
function oneEntryPerApi<Entry extends { id: string; v: string }>(entries: readonly Entry[]): Entry[] {
  const byApi = new Map<string, Entry>();
  for (const entry of entries) {
    const [group = '', kind = ''] = entry.id.split('_').slice(-2);
    if (group.includes('.')) byApi.set(`${group}/${entry.v} ${kind}`, entry);
  }
  return [...byApi.values()];
}

/**
 * Lists a cluster's Kustomizations, and keeps of each inventory only enough to tell which APIs it uses. `unsupported`
 * stays set only where no inventory could be read.
 */
async function listKustomizations(client: KubeClient): Promise<Kustomization[] | 'forbidden'> {
  const found: Kustomization[] = [];
  try {
    for await (const { items } of client.pages<Kustomization>(pathOf())) {
      for (const { metadata, spec, status, unsupported } of (items ?? []).map(parseKustomization)) {
        const { namespace, name, uid, resourceVersion } = metadata;
        const entries = status?.inventory?.entries && oneEntryPerApi(status.inventory.entries);
        found.push({
          unsupported: entries ? undefined : unsupported,
          metadata: { namespace, name, uid, resourceVersion },
          spec: { kubeConfig: spec.kubeConfig, dependsOn: spec.dependsOn, sourceRef: spec.sourceRef },
          status: { inventory: { entries }, conditions: status?.conditions?.filter(({ type }) => type === 'Ready') },
        });
      }
    }
  } catch (error) {
    if (hasStatus(error, 403)) return 'forbidden';
    // A cluster without kustomize-controller answers 404.
    if (!hasStatus(error, 404)) throw error;
  }
  return found;
}

/**
 * Reads whether a Kustomization has left its version in Git, and returns a recheck of that and of its inventory.
 * `revisions` is absent for a Kustomization in a remote cluster, whose source the sidecar cannot reach.
 */
async function readProgress(
  kustomization: Kustomization,
  user: User,
  crd: CrdNames,
  { client, revisions }: { client: KubeClient; revisions: PendingRevisions | undefined },
): Promise<Pick<KustomizationUser, 'hasMovedInGit' | 'isUnchanged'>> {
  const { namespace, name, version } = user;
  const hasMoved = async (current: Kustomization): Promise<boolean> =>
    (await revisions?.hasMovedInGit(current, crd, version)) ?? false;
  const hasMovedInGit = await hasMoved(kustomization);
  const isUnchanged: Recheck = async () => {
    const found = await client.find<Kustomization>(pathOf(namespace, name));
    const current = found && parseKustomization(found);
    if (!current || !usersAmongKustomizations([current], crd).some((other) => other.version === version)) return false;
    return (await hasMoved(current)) === hasMovedInGit;
  };
  return { hasMovedInGit, isUnchanged };
}

/** One instance serves one plan, and lists the Kustomizations once for all of its CRDs. */
export class KustomizationUsers {
  readonly #api: FluxApi;
  readonly #target: Target;
  readonly #revisions: PendingRevisions;
  readonly #lists = new Map<string, ReturnType<typeof listKustomizations>>();

  constructor(api: FluxApi, target: Target, revisions: PendingRevisions) {
    this.#api = api;
    this.#revisions = revisions;
    this.#target = target;
  }

  /**
   * Returns the users of the `retired` versions. `labelled` has the Kustomizations that the labels of the CRD's objects
   * name. Those labels tell which cluster a Kustomization with `spec.kubeConfig` applies to, and whether a list that is
   * forbidden could have had a user.
   */
  async of(
    live: CrdSpec,
    retired: readonly string[],
    labelled: ReadonlySet<string>,
  ): Promise<KustomizationUser[] | { failure: string }> {
    const crd = { group: live.group, names: { kind: live.names.kind } };
    const isTargetLocal = this.#target.cluster === LOCAL_CLUSTER;
    const users: KustomizationUser[] = [];
    const unlisted = new Set(labelled);
    let denied: KubeClient | undefined;
    for (const isLocal of isTargetLocal ? [true] : [true, false]) {
      const { client } = isLocal ? this.#api : this.#target;
      const revisions = isLocal ? this.#revisions : undefined;
      const listed = await once(this.#lists, String(isLocal), () => listKustomizations(client));
      if (listed === 'forbidden') denied = client;
      for (const kustomization of listed === 'forbidden' ? [] : listed) {
        const { metadata, spec } = kustomization;
        const appliesToTarget = spec.kubeConfig ? labelled.has(keyOf(metadata)) : isLocal === isTargetLocal;
        if (!appliesToTarget) continue;
        if (kustomization.unsupported && labelled.has(keyOf(metadata)))
          return {
            failure: `Kustomization ${keyOf(metadata)} applies its objects, and cannot be read: ${kustomization.unsupported}`,
          };
        unlisted.delete(keyOf(metadata));
        const hasDependencies = Boolean(spec.dependsOn?.length);
        for (const user of usersAmongKustomizations([kustomization], crd)) {
          if (!retired.includes(user.version)) continue;
          const progress = await readProgress(kustomization, user, crd, { client, revisions });
          users.push({ ...user, isLocal, hasDependencies, ...progress });
        }
      }
    }
    if (!denied || unlisted.size === 0) return users;
    return {
      failure: `the Kustomizations that apply its objects cannot be listed. Grant ${denied.user ?? 'the caller'} the verb list on kustomizations.kustomize.toolkit.fluxcd.io in a ClusterRole`,
    };
  }
}
