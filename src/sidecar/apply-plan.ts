import { apply, type ApplyResult } from '../apply/apply.ts';
import { releaseLogger } from '../flux/events.ts';
import type { Plan } from '../plan/plan.ts';
import { isWrite } from '../plan/verdict.ts';
import { appliedReports } from '../report/applied.ts';
import { leftBehindReports } from '../report/left-behind.ts';
import { acceptedLosses } from '../report/refusals.ts';
import type { ReconcileParts, Reconcile } from './reconcile.ts';

/** Records the writes in the metrics, the drift history and the observer's caches. */
function recordWrites(
  parts: ReconcileParts,
  { inputs: { release, target }, tracked: { drift } }: Reconcile,
  plan: Plan,
  result: ApplyResult,
): void {
  const { observer, metrics } = parts;
  for (const step of plan.steps) {
    const crd = plan.crds.find(({ name }) => name === step.name);
    const written = result.written.get(step.name);
    if (step.kind !== 'write' || !crd || !written) continue;
    const { name, copyDigest, verdict } = crd;
    const restores = isWrite(verdict) && verdict.drift;
    metrics.writes.inc({ action: restores ? 'restore' : verdict.action });
    drift[restores ? 'noteRestore' : 'noteCurrent'](name, copyDigest);
    if (result.error === undefined && !crd.isWidened) observer.crds.rememberMatch(target, copyDigest, written);
  }
  for (const crd of result.marked) {
    metrics.writes.inc({ action: 'protect' });
    releaseLogger(parts.log, release.metadata).info({ crd }, 'marked CRD so that its objects are kept');
  }
}

/** Applies the plan's steps, and sends events for the writes that succeeded, even if a later step has failed. */
export async function applyPlan(parts: ReconcileParts, reconcile: Reconcile, plan: Plan): Promise<ApplyResult> {
  const { reporter, servedMarginMs } = parts;
  const { release, target, artifact } = reconcile.inputs;
  // These warnings go out before the steps, which may remove the very fields, versions or managedFields that show their cause.
  const reports = plan.kind === 'steps' ? [...leftBehindReports(plan), ...acceptedLosses(plan)] : [];
  if (reports.length > 0)
    await reporter.publish(
      release,
      { reports, complete: false, turnedAway: undefined, bypassed: undefined },
      artifact.revision,
      false,
    );

  const destination = { client: target.client, namespace: plan.intent.release.helmNamespace, servedMarginMs };
  const result = await apply(plan.steps, destination);
  // A CRD that something else keeps changing has one warning, in place of an event for each repair.
  const written = plan.crds.filter(
    ({ name, copyDigest }) => result.written.has(name) && !reconcile.tracked.drift.isFoughtOver(name, copyDigest),
  );
  const lastWrite = [...result.written.values()].at(-1);
  if (lastWrite) reporter.send(release, appliedReports(plan, written), lastWrite.resourceVersion, artifact.revision);
  recordWrites(parts, reconcile, plan, result);
  if (result.error !== undefined) throw result.error as Error;
  return result;
}
