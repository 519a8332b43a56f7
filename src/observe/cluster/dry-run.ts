import type { ChartObject } from '../../chart/collect.ts';
import { mapConcurrently } from '../../concurrency.ts';
import type { CrdSpec, LiveCrd } from '../../crd/types.ts';
import { manifestOf, MUST_NOT_EXIST, webhookRemoval, type CrdWrite } from '../../crd/write.ts';
import { hasStatus, isRefusal } from '../../errors.ts';
import type { Target } from '../../flux/targets.ts';
import { parseJson } from '../../json.ts';
import { METADATA, type KubeClient } from '../../kube/client.ts';
import { crdPath } from '../../kube/objects.ts';
import { helmWillAct, type Intent } from '../../plan/intent.ts';
import type { DryRunAnswer } from '../fact-source.ts';

/** Takes the spec from a dry run that is not an apply, and so has dropped the keys that the server does not know. */
const cleaned = (write: CrdWrite, { spec }: LiveCrd): string =>
  JSON.stringify({ ...spec, conversion: (parseJson(write.spec) as CrdSpec).conversion });

async function ask(client: KubeClient, write: CrdWrite): Promise<DryRunAnswer> {
  const { name, live, manager } = write;
  const [path, query] = [crdPath(name), { fieldManager: manager, dryRun: 'All' }];
  const apply = async (spec: string): Promise<DryRunAnswer> => {
    const { metadata } = await client.apply<LiveCrd>(path, manifestOf({ ...write, spec }, MUST_NOT_EXIST), query);
    return { spec, dryRun: { changesSpec: metadata.generation !== live?.generation } };
  };
  if (write.dropsWebhook) {
    const patched = await client.mergePatch<LiveCrd>(path, webhookRemoval(write), query, 'application/json');
    return { spec: cleaned(write, patched), dryRun: { changesSpec: true } };
  }
  try {
    return await apply(write.spec);
  } catch (error) {
    if (!hasStatus(error, 500) || !error.message.includes('failed to create typed patch object')) throw error;
    const request = { method: live ? 'PUT' : 'POST', body: manifestOf(write), query } as const;
    return apply(cleaned(write, await client.request(crdPath(live && name), request)));
  }
}

/** Has the API server check a write. */
export function dryRun(client: KubeClient, write: CrdWrite): Promise<DryRunAnswer> {
  return ask(client, write).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    return { spec: write.spec, dryRun: { rejection: error.message } };
  });
}

/** Below this a dry run takes too little time to be worth saving. */
const LARGE_SET_BYTES = 500_000;

/** A CRD that is created changes no object, so such a set loses nothing if the API server rejects a part of it. */
export async function isLargeNewSet(
  entries: readonly ChartObject[],
  intent: Intent,
  { client }: Target,
): Promise<boolean> {
  const bytes = entries.reduce((sum, { manifest }) => sum + manifest.bytes, 0);
  if (bytes < LARGE_SET_BYTES || !helmWillAct(intent)) return false;
  const live = await mapConcurrently(entries, ({ manifest }) =>
    client.find(crdPath(manifest.name), { accept: METADATA }),
  );
  return live.every((crd) => crd === undefined);
}
