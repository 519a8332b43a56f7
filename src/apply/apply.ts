import { setTimeout as sleep } from 'node:timers/promises';
import { mapConcurrently } from '../concurrency.ts';
import { MARKS_FIELD_MANAGER } from '../crd/field-owners.ts';
import { hasKeepPolicy } from '../crd/marks.ts';
import type { CrdMetadata } from '../crd/types.ts';
import { isRefusal } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { crdPath } from '../kube/objects.ts';
import { KEEP, type MetadataPatch, type Step } from '../plan/steps.ts';
import { awaitDiscovery, awaitSchemas, type WrittenCrd } from './served.ts';
import { writeCrd } from './write.ts';

export interface Destination {
  readonly client: KubeClient;
  /** The namespace in which a probe object may be sent as a dry run. */
  readonly namespace: string;
  /** A CRD is seen to be served only on the API server that answered, so the others get this long to catch up. */
  readonly servedMarginMs: number;
}

export interface ApplyResult {
  readonly written: Map<string, CrdMetadata>;
  /** The CRDs whose labels or annotations were patched. */
  readonly marked: string[];
  /** The steps that the cluster refused, none of them essential. */
  readonly refused: { readonly name: string; readonly message: string }[];
  /** The error that ended the work early. The other fields tell how far the work had come. */
  error?: unknown;
}

async function awaitServed(updates: readonly WrittenCrd[], destination: Destination): Promise<void> {
  const { client, namespace, servedMarginMs } = destination;
  await awaitDiscovery(client, updates);
  await awaitSchemas(client, updates, namespace);
  // An API server that lags prunes objects by the old schema. One that lacks a new CRD only refuses them, and loses nothing.
  if (updates.some(({ written }) => written.generation !== 1)) await sleep(servedMarginMs);
}

type WriteStep = Step & { kind: 'write' };

/** Large CRDs go first. The smallest one that can be probed goes last and alone, as the sign that all are served. */
export function writeBatches(steps: readonly Step[]): WriteStep[][] {
  const bySize = steps
    .filter((step) => step.kind === 'write')
    .sort((a, b) => b.write.spec.length - a.write.spec.length);
  const last = bySize.findLast(({ expectation }) => expectation?.probe);
  return last ? [bySize.filter((step) => step !== last), [last]] : [bySize];
}

async function carryOut(steps: readonly Step[], destination: Destination, result: ApplyResult): Promise<void> {
  const { client } = destination;
  // The refusal of a step that the release does not need is noted, and the work goes on.
  const noteRefusal = (name: string, essential: boolean, work: Promise<unknown>): Promise<unknown> =>
    work.catch((error: unknown) => {
      if (essential || !isRefusal(error)) throw error;
      result.refused.push({ name, message: error.message });
    });
  const mark = (name: string, metadata: MetadataPatch): Promise<unknown> =>
    client.mergePatch(crdPath(name), { metadata }, { fieldManager: MARKS_FIELD_MANAGER });
  await mapConcurrently(
    steps.filter((step) => step.kind === 'mark'),
    ({ name, essential, patch }) =>
      noteRefusal(
        name,
        essential,
        mark(name, patch).then(() => result.marked.push(name)),
      ),
  );

  const updates: WrittenCrd[] = [];
  const write = async ({ name, expectation, write: crd }: WriteStep): Promise<void> => {
    const written = await writeCrd(client, crd);
    result.written.set(name, written);
    if (expectation) updates.push({ expectation, spec: crd.spec, written });
    // The `keep` policy is not part of the write, since Helm would then own the annotation and remove it.
    if (!hasKeepPolicy(written) && !crd.isShared) await noteRefusal(name, false, mark(name, KEEP));
  };
  try {
    for (const batch of writeBatches(steps))
      await mapConcurrently(batch, (step) => noteRefusal(step.name, step.essential, write(step)));
  } catch (error) {
    // The next attempt will find the CRDs that were written unchanged, and take them for served. So the wait is needed
    // after a failure too, but an error of the wait must not hide why the write failed.
    await awaitServed(updates, destination).catch(() => undefined);
    throw error;
  }
  await awaitServed(updates, destination);
  await awaitDiscovery(
    client,
    steps.filter((step) => step.kind === 'await'),
  );
}

/**
 * Throws what `apply` would if the cluster refuses a mark that the release needs, and writes nothing. A write needs no
 * such check, because a dry run is among the facts of its plan.
 */
export async function dryRunMarks(steps: readonly Step[], client: KubeClient): Promise<void> {
  await mapConcurrently(
    steps.filter((step) => step.kind === 'mark').filter(({ essential }) => essential),
    ({ name, patch }) =>
      client.mergePatch(crdPath(name), { metadata: patch }, { fieldManager: MARKS_FIELD_MANAGER, dryRun: 'All' }),
  );
}

/** Carries the steps out, and returns when the API server serves the result. */
export async function apply(steps: readonly Step[], destination: Destination): Promise<ApplyResult> {
  const result: ApplyResult = { written: new Map(), marked: [], refused: [] };
  await carryOut(steps, destination, result).catch((error: unknown) => (result.error = error));
  return result;
}
