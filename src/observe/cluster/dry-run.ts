// Has the API server check the write of a CRD in a dry run.
import type { ChartObject } from '../../chart/collect.ts';
import type { CrdSpec, LiveCrd } from '../../crd/types.ts';
import { manifestOf, MUST_NOT_EXIST, sharedPatch, webhookRemoval, type CrdWrite } from '../../crd/write.ts';
import { hasStatus, isRefusal } from '../../errors.ts';
import { parseJson } from '../../json.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { ServedResource } from '../../kube/discovery.ts';
import { crdPath } from '../../kube/objects.ts';
import type { DryRunAnswer } from '../fact-source.ts';

/** The field manager of a write that a Kustomization makes. */
export const KUSTOMIZE_CONTROLLER = 'kustomize-controller';

/** Takes the spec that a PUT, POST or patch has returned, from which the API server has dropped the unknown keys. */
const withoutUnknownKeys = (write: CrdWrite, { spec }: LiveCrd): string =>
  JSON.stringify({ ...spec, conversion: (parseJson(write.spec) as CrdSpec).conversion });

async function sendDryRun(client: KubeClient, write: CrdWrite): Promise<DryRunAnswer> {
  const { name, live, manager } = write;
  const path = crdPath(name);
  const query = { fieldManager: manager, dryRun: 'All' };
  const apply = async (spec: string): Promise<DryRunAnswer> => {
    const { metadata } = await client.apply<LiveCrd>(path, manifestOf({ ...write, spec }, MUST_NOT_EXIST), query);
    return { spec, dryRun: { changesSpec: metadata.generation !== live?.generation } };
  };
  if (write.dropsWebhook || write.isShared) {
    const patch = write.isShared ? sharedPatch(write) : webhookRemoval(write);
    const patched = await client.mergePatch<LiveCrd>(path, patch, query, 'application/json');
    return { spec: withoutUnknownKeys(write, patched), dryRun: { changesSpec: true } };
  }
  try {
    return await apply(write.spec);
  } catch (error) {
    if (!hasStatus(error, 500) || !error.message.includes('failed to create typed patch object')) throw error;
    // A server-side apply fails on a key that the API server does not know, and so does kustomize-controller.
    if (manager === KUSTOMIZE_CONTROLLER) return { spec: write.spec, dryRun: { rejection: error.message } };
    // The sidecar goes on as Helm would, with the spec from which a PUT or a POST has dropped that key.
    const request = { method: live ? 'PUT' : 'POST', body: manifestOf(write), query } as const;
    return apply(withoutUnknownKeys(write, await client.request(crdPath(live && name), request)));
  }
}

/** A rejection is returned as a fact, and any other error is thrown. */
export function dryRun(client: KubeClient, write: CrdWrite): Promise<DryRunAnswer> {
  return sendDryRun(client, write).catch((error: unknown) => {
    if (!isRefusal(error)) throw error;
    return { spec: write.spec, dryRun: { rejection: error.message } };
  });
}

/**
 * The API server accepts a new CRD whose kind another CRD of the group has, even in a dry run, and then never serves it.
 * A kind cannot be changed, so no other write could free it.
 */
export function kindConflictOf(write: CrdWrite, served: readonly ServedResource[]): string | undefined {
  const { group, names } = parseJson(write.spec) as CrdSpec;
  const other = served.find(
    (entry) => entry.group === group && entry.kind === names.kind && entry.resource !== names.plural,
  );
  return other && `KindConflict: "${names.kind}" is already in use by ${other.resource}.${group}`;
}

/** The dry run of a smaller set is too quick to be worth skipping. */
const LARGE_SET_BYTES = 500_000;

export const isLargeSet = (objects: readonly ChartObject[]): boolean =>
  objects.reduce((sum, { status, manifest }) => sum + (status === 'included' ? manifest.bytes : 0), 0) >
  LARGE_SET_BYTES;
