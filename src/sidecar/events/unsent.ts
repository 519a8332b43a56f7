// Earlier versions of the sidecar stored events in `flux-crds/state` until they were sent ("format 2" in the docs).
// Nothing adds such entries any more. This file reads the ones that a cluster still has.
import * as z from 'zod/mini';
import { REASONS, type Reason } from '../../flux/events.ts';
import type { Plan } from '../../plan/plan.ts';
import { isWrite } from '../../plan/verdict.ts';
import { AppliedChanges, appliedReports } from '../../report/applied.ts';
import type { Report } from '../../report/report.ts';

/** An event that the API server may not have yet. Its `id` ends the Event's name. */
export const UnsentEvent = z.object({
  id: z.string().check(z.regex(/^[\da-f]{1,32}$/)),
  reason: z.enum(Object.keys(REASONS) as Reason[]),
  message: z.string(),
  revision: z.optional(z.string()),
});

/** The CRD writes that had begun at the time `at`, and may or may not have been made. */
export const InterruptedWrites = z.object({ at: z.number(), ...AppliedChanges.shape });

/** The reports on the interrupted writes that the plan shows were made. */
export function interruptedWriteReports(writing: AppliedChanges, { crds }: Plan): Report[] {
  const notes = writing.notes.filter(({ crd, digest, verb }) => {
    const now = crds.find(({ name }) => name === crd);
    if (!now) return false;
    if (now.digest === digest && now.verdict.action === 'unchanged') return true;
    const isStillPlanned = now.digest === digest && isWrite(now.verdict) && !now.onlyUnserves;
    // An edited CRD has the digest before its repair too, so the digest proves nothing there.
    return now.liveDigest === digest && verb !== 'edited' && !isStillPlanned;
  });
  return appliedReports({ ...writing, notes });
}
