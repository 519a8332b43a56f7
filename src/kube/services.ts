// Resolves the host name of a Service to the pod and port behind it, for forwarding a port from outside the cluster.
import type { V1Pod } from '@kubernetes/client-node/dist/gen/models/V1Pod.js';
import type { V1Service } from '@kubernetes/client-node/dist/gen/models/V1Service.js';
import { hasStatus } from '../errors.ts';
import type { KubeClient } from './client.ts';
import { resourcePath, type KubeObject } from './objects.ts';

export interface ServiceName {
  readonly namespace: string;
  readonly name: string;
  /** The host ends in `.svc` or `.svc.cluster.local`. Any other may be outside the cluster, as `example.com` is. */
  readonly certain: boolean;
}

export interface PodPort {
  readonly namespace: string;
  readonly pod: string;
  readonly port: number;
}

type Service = Required<Pick<V1Service, 'spec'>>;
type Pod = KubeObject & Pick<V1Pod, 'spec' | 'status'>;

/** Returns the Service that a pod's resolver would take this host for. */
export function serviceNamed(host: string): ServiceName | undefined {
  const [, name, namespace, rest = ''] = /^([a-z\d-]+)\.([a-z\d-]+)(\.svc(?:\..*)?)?$/.exec(host) ?? [];
  return name && namespace ? { name, namespace, certain: /^\.svc(\.cluster\.local)?\.?$/.test(rest) } : undefined;
}

/** Chooses where the Service would send a connection. Of source-controller's replicas only the leader is ready. */
export function choosePod({ spec }: Service, pods: readonly Pod[], port: number): Omit<PodPort, 'namespace'> {
  const exposed = spec.ports?.find((entry) => entry.port === port && (entry.protocol ?? 'TCP') === 'TCP');
  // The name of a headless Service stands for its pods, so no port is mapped.
  const target = spec.clusterIP === 'None' ? port : exposed && (exposed.targetPort ?? port);
  if (target === undefined) throw new Error(`it has no port ${port}`);
  const ready = pods.filter(
    ({ metadata, status }) =>
      !metadata.deletionTimestamp &&
      status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True'),
  );
  for (const { metadata, spec: pod } of ready) {
    const ports = [...(pod?.containers ?? []), ...(pod?.initContainers ?? [])].flatMap(({ ports = [] }) => ports);
    const number = typeof target === 'number' ? target : ports.find(({ name }) => name === target)?.containerPort;
    if (number !== undefined) return { pod: metadata.name, port: number };
  }
  throw new Error(ready.length > 0 ? `none of its pods has a port named ${target}` : 'none of its pods is ready');
}

/** Returns undefined if the name turns out not to be a Service's. */
export async function podBehind(
  client: KubeClient,
  { namespace, name, certain }: ServiceName,
  port: number,
): Promise<PodPort | undefined> {
  const service = await client
    .request<Service>(resourcePath('v1', 'services', namespace, name))
    .catch((error: unknown) => {
      if (certain || !hasStatus(error, 403, 404)) throw error;
    });
  if (!service) return undefined;
  const labels = Object.entries(service.spec.selector ?? {});
  if (labels.length === 0) throw new Error('it selects no pods');
  const query = { labelSelector: labels.map((label) => label.join('=')).join(',') };
  const pods = await client.list<Pod>(resourcePath('v1', 'pods', namespace), { query });
  return { namespace, ...choosePod(service, pods, port) };
}
