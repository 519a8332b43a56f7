import { compare } from '../crd/compare.ts';
import type { LiveCrd } from '../crd/types.ts';
import { hasWebhook } from '../crd/versions.ts';
import { withStorage } from '../crd/widen.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { tryConversion } from './conversion.ts';
import { inspectObjects } from './stored-objects.ts';

/** What a migration without a chart would run into: a webhook that does not answer, or values that it would prune. */
export async function checkMigration(
  client: KubeClient,
  live: LiveCrd,
  { from, storage }: Migration,
): Promise<Refusal[]> {
  if (!storage) return [];
  if (hasWebhook(live.spec)) {
    const { failure } = (await tryConversion(client, live.spec, storage.to, from)) ?? {};
    return failure ? [{ kind: 'conversion', message: failure }] : [];
  }
  const versions = withStorage(live, storage.to, undefined, false).filter(({ name }) => !from.includes(name));
  const { objects } = await inspectObjects(client, live.spec, compare(live, { ...live.spec, versions }), () => false);
  if ('failure' in objects) return [{ kind: 'unchecked', message: objects.failure }];
  return objects.losses.flatMap((loss) => (loss.exemption ? [] : [{ kind: 'loss', loss } as const]));
}
