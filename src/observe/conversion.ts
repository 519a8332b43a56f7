import type { CrdSpec } from '../crd/types.ts';
import { ApiError, hasStatus } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import type { CrdFacts } from '../plan/facts.ts';

/**
 * Whether the webhook converts to this version, and to those that objects come `from`, since the first object may be
 * stored in either. With no object to try it on, a Service that exists must do.
 */
export async function tryConversion(
  client: KubeClient,
  spec: CrdSpec,
  version: string,
  from: readonly string[],
): Promise<CrdFacts['conversion']> {
  const { namespace = '', name } = spec.conversion?.webhook?.clientConfig?.service ?? {};
  const webhook = `its conversion webhook${name ? ` at the Service ${namespace}/${name}` : ''}`;
  const failure = (cause: string): CrdFacts['conversion'] => ({
    failure: `${version} cannot become the storage version, because ${webhook} ${cause}`,
  });
  const isMissing = async (service: string): Promise<boolean> =>
    !(await client
      .find(resourcePath('v1', 'services', namespace, service))
      .catch((error: unknown) => hasStatus(error, 403)));
  if (name && (await isMissing(name))) return failure('does not exist');
  try {
    for (const via of [version, ...from])
      await client.find(resourcePath(`${spec.group}/${via}`, spec.names.plural), { query: { limit: 1 } });
    return {};
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // The server's message is the webhook's, and may quote an object.
    return hasStatus(error, 403) ? {} : failure('does not convert the stored objects');
  }
}
