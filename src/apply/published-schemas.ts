// Reads the schema of a custom kind from the API server's OpenAPI document. Every identity may read that document, and
// it shows a change of a CRD only after the API server has taken the change in.
import type { Schema } from '../crd/types.ts';
import { asString, isObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';

interface OpenApi {
  readonly components?: { readonly schemas?: Record<string, Schema> };
}

/** Returns the schemas of the kinds that are served under `apiVersion`, by kind. */
export async function publishedSchemas(client: KubeClient, apiVersion: string): Promise<Map<string, Schema>> {
  const document = await client.find<OpenApi>(`/openapi/v3/apis/${apiVersion}`);
  const [group] = apiVersion.split('/');
  const entries = Object.values(document?.components?.schemas ?? {}).flatMap((schema) => {
    const kinds: unknown = schema['x-kubernetes-group-version-kind'];
    return (Array.isArray(kinds) ? kinds : [])
      .filter(isObject)
      .flatMap((entry) => (entry.group === group ? [[asString(entry.kind), schema] as const] : []));
  });
  return new Map(entries);
}
