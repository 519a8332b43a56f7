// Finds the Kustomizations that apply objects of a CRD to a release's target cluster. The local ones are listed with
// the pod's identity, as all of Flux's objects are, so that a tenant's upgrade cannot break what the tenant cannot see.
import type { CrdSpec } from '../../crd/types.ts';
import { hasStatus } from '../../errors.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { Kustomization } from '../../flux/kustomizations.ts';
import { LOCAL_CLUSTER, type Target } from '../../flux/targets.ts';
import { usersAmongKustomizations, type GroupKind, type User } from '../../inventory/users.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, resourcePath } from '../../kube/objects.ts';
import { once } from './other-owners.ts';
import type { Recheck } from './outcome-cache.ts';

const API_VERSION = 'kustomize.toolkit.fluxcd.io/v1';

export interface KustomizationUser extends User {
  /** The Kustomization is in the cluster that runs the HelmRelease, and not in a remote one. */
  readonly isLocal: boolean;
  readonly hasDependencies: boolean;
  readonly stillUsesVersion: Recheck;
}

const pathOf = (namespace?: string, name?: string): string =>
  resourcePath(API_VERSION, 'kustomizations', namespace, name);

/** Lists a cluster's Kustomizations, and keeps of each inventory only the objects of one API group. */
async function listKustomizations(client: KubeClient, group: string): Promise<Kustomization[] | 'forbidden'> {
  const found: Kustomization[] = [];
  try {
    for await (const { items } of client.pages<Kustomization>(pathOf())) {
      for (const { metadata, spec, status } of items ?? []) {
        const { namespace, name, uid, resourceVersion } = metadata;
        const entries = status?.inventory?.entries?.filter(({ id }) => id.includes(`_${group}_`));
        found.push({
          metadata: { namespace, name, uid, resourceVersion },
          spec: { kubeConfig: spec.kubeConfig, dependsOn: spec.dependsOn },
          status: { inventory: { entries } },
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

function recheckOf(client: KubeClient, { namespace, name, version }: User, crd: GroupKind): Recheck {
  return async () => {
    const kustomization = await client.find<Kustomization>(pathOf(namespace, name));
    return usersAmongKustomizations(kustomization ? [kustomization] : [], crd).some((user) => user.version === version);
  };
}

/** One instance serves one plan, and lists the Kustomizations once for all CRDs of an API group. */
export class KustomizationUsers {
  readonly #api: FluxApi;
  readonly #target: Target;
  readonly #lists = new Map<string, ReturnType<typeof listKustomizations>>();

  constructor(api: FluxApi, target: Target) {
    this.#api = api;
    this.#target = target;
  }

  /**
   * `labelled` has the Kustomizations that the labels of the CRD's objects name. Those labels tell which cluster a
   * Kustomization with `spec.kubeConfig` applies to, and whether a list that is forbidden could have had a user.
   */
  async of(live: CrdSpec, labelled: ReadonlySet<string>): Promise<KustomizationUser[] | { failure: string }> {
    const crd = { group: live.group, names: { kind: live.names.kind } };
    const isTargetLocal = this.#target.cluster === LOCAL_CLUSTER;
    const users: KustomizationUser[] = [];
    const unlisted = new Set(labelled);
    let denied: KubeClient | undefined;
    for (const isLocal of isTargetLocal ? [true] : [true, false]) {
      const { client } = isLocal ? this.#api : this.#target;
      const listed = await once(this.#lists, `${String(isLocal)} ${crd.group}`, () =>
        listKustomizations(client, crd.group),
      );
      if (listed === 'forbidden') denied = client;
      for (const kustomization of listed === 'forbidden' ? [] : listed) {
        const { metadata, spec } = kustomization;
        const appliesToTarget = spec.kubeConfig ? labelled.has(keyOf(metadata)) : isLocal === isTargetLocal;
        if (!appliesToTarget) continue;
        unlisted.delete(keyOf(metadata));
        const hasDependencies = Boolean(spec.dependsOn?.length);
        for (const user of usersAmongKustomizations([kustomization], crd))
          users.push({ ...user, isLocal, hasDependencies, stillUsesVersion: recheckOf(client, user, crd) });
      }
    }
    if (!denied || unlisted.size === 0) return users;
    return {
      failure: `the Kustomizations that apply its objects cannot be listed. Grant ${denied.user ?? 'the caller'} the verb list on kustomizations.kustomize.toolkit.fluxcd.io in a ClusterRole`,
    };
  }
}
