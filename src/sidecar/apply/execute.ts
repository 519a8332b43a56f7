import { setTimeout as sleep } from 'node:timers/promises';
import { MARKS_FIELD_MANAGER } from '../../crd/field-owners.ts';
import { isKept } from '../../crd/marks.ts';
import { KEEP } from '../../crd/plan.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { crdPath } from '../../kube/objects.ts';
import { mapConcurrently } from '../concurrency.ts';
import type { Assessed } from '../plan/assess.ts';
import type { Plan } from '../plan/planner.ts';
import { awaitDiscovery, awaitSchemas, type Update } from './served.ts';
import { send } from './write.ts';

export interface Execution {
  readonly client: KubeClient;
  /** Each signal speaks only for the API server that answered, so the others get this long to catch up. */
  readonly servedMarginMs: number;
  /** Called as each write lands, since a later one may fail. */
  readonly onWrite: (crd: Assessed, written: CrdMetadata) => void;
  readonly onPatch: (name: string) => void;
}

/** The live CRDs that need no write, and yet are not served. */
export function awaitEstablished(client: KubeClient, { crds }: Plan): Promise<void> {
  return awaitDiscovery(
    client,
    crds.flatMap(({ write, live, expectation }) => (!write && live && expectation ? [expectation] : [])),
  );
}

/** Carries a plan out, and returns when the API server serves the result. */
export async function execute(plan: Plan, { client, servedMarginMs, onWrite, onPatch }: Execution): Promise<void> {
  await mapConcurrently(plan.patches, async ({ live, patch }) => {
    // Adopting depends on who owned the CRD. Protecting it does not.
    const resourceVersion = patch.labels && live.resourceVersion;
    await client.mergePatch(crdPath(live.name), { metadata: { ...patch, resourceVersion } }, MARKS_FIELD_MANAGER);
    onPatch(live.name);
  });

  const updates: Update[] = [];
  const apply = async (crd: Assessed): Promise<void> => {
    if (!crd.write || !crd.expectation) return;
    const written = await send(client, crd.write);
    onWrite(crd, written);
    if (crd.verdict.action !== 'relabel') updates.push({ expectation: crd.expectation, spec: crd.write.spec, written });
    if (!isKept(written)) await client.mergePatch(crdPath(crd.name), { metadata: KEEP }, MARKS_FIELD_MANAGER);
  };
  // The large ones go first. The smallest one that can be probed goes last, as the sign that all are served.
  const bySize = plan.writes.toSorted((a, b) => (b.write?.spec.length ?? 0) - (a.write?.spec.length ?? 0));
  const last = bySize.findLast(({ expectation }) => expectation?.probe);
  try {
    await mapConcurrently(
      bySize.filter((crd) => crd !== last),
      apply,
    );
    if (last) await apply(last);
  } finally {
    // Also after a failure, since the next attempt will find these unchanged and take them for served.
    await awaitDiscovery(
      client,
      updates.map(({ expectation }) => expectation),
    );
    await awaitSchemas(client, updates, plan.situation.release.helmNamespace);
    if (updates.length > 0) await sleep(servedMarginMs);
  }
  await awaitEstablished(client, plan);
}
