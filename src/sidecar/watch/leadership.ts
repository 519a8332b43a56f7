import type { Logger } from 'pino';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath, type KubeObject } from '../../kube/objects.ts';
import { Store } from '../../kube/store.ts';

/**
 * Whether this pod's helm-controller holds the Lease, without which the watch must not write. Every rollout overlaps
 * two pods.
 */
export interface Leadership {
  readonly isLeader: boolean;
  /** Reads the Lease from the API server, for use right before a write. */
  confirm(): Promise<boolean>;
}

export const fixedLeadership = (isLeader: boolean): Leadership => ({
  isLeader,
  confirm: () => Promise.resolve(isLeader),
});

interface Lease extends KubeObject {
  readonly spec?: { readonly holderIdentity?: string };
}

export interface LeaseOptions {
  readonly client: KubeClient;
  readonly namespace: string;
  readonly name: string;
  readonly hostname: string;
  readonly onChange: (isLeader: boolean) => void;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Follows helm-controller's Lease, and never writes to it. */
export function followLease({ client, namespace, name, hostname, onChange, log, signal }: LeaseOptions): Leadership {
  const path = (lease?: string): string => resourcePath('coordination.k8s.io/v1', 'leases', namespace, lease);
  const isOurs = (lease: Lease | undefined): boolean =>
    lease?.spec?.holderIdentity?.startsWith(`${hostname}_`) ?? false;
  const store = new Store<Lease, boolean>(
    { name: 'Lease', client, path, query: { fieldSelector: `metadata.name=${name}` }, log, signal },
    {
      summarize: isOurs,
      onChange: (_key, before = false, after = false) => {
        if (before === after) return;
        log.info(
          { lease: name },
          after ? "this pod holds helm-controller's lease" : "this pod has lost helm-controller's lease",
        );
        onChange(after);
      },
    },
  );
  return {
    get isLeader(): boolean {
      return store.get(`${namespace}/${name}`) ?? false;
    },
    confirm: async () => isOurs(await client.find<Lease>(path(name))),
  };
}
