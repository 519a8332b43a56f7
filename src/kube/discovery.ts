import type { KubeClient } from './client.ts';

export interface ServedResource {
  readonly group: string;
  readonly apiVersion: string;
  readonly resource: string;
  readonly kind: string;
}

interface Discovery {
  readonly items?: readonly {
    readonly metadata?: { readonly name?: string };
    readonly versions?: readonly {
      readonly version: string;
      readonly resources?: readonly { readonly resource: string; readonly responseKind?: { readonly kind: string } }[];
    }[];
  }[];
}

// Kubernetes 1.29 has only the beta version of aggregated discovery.
const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .join(',');

/** Lists the aggregated discovery, which is where Helm looks kinds up. A group's preferred version comes first. */
export async function discover(client: KubeClient, root: '/api' | '/apis' = '/apis'): Promise<ServedResource[]> {
  const { items = [] } = await client.request<Discovery>(root, { accept: AGGREGATED });
  return items.flatMap(({ metadata, versions = [] }) => {
    const group = metadata?.name ?? '';
    return versions.flatMap(({ version, resources = [] }) =>
      resources.map(({ resource, responseKind }) => ({
        group,
        apiVersion: group ? `${group}/${version}` : version,
        resource,
        kind: responseKind?.kind ?? '',
      })),
    );
  });
}
