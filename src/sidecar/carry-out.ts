import { apply, type Result } from '../apply/apply.ts';
import { baseDigest } from '../crd/marks.ts';
import { hasStatus, isRefusal } from '../errors.ts';
import { releaseLogger } from '../flux/events.ts';
import type { Plan } from '../plan/plan.ts';
import { isWrite } from '../plan/verdict.ts';
import { landed, newsOf } from '../report/news.ts';
import type { ConvergeParts, Look } from './look.ts';

/** Takes what was written into the metrics and the caches. */
function remember(
  parts: ConvergeParts,
  { inputs: { release, target }, followed: { drift } }: Look,
  plan: Plan,
  result: Result,
): void {
  const { observer, metrics } = parts;
  for (const step of plan.kind === 'steps' ? plan.steps : []) {
    const [crd, written] = [plan.crds.find(({ name }) => name === step.name), result.written.get(step.name)];
    if (step.kind !== 'write' || !crd || !written) continue;
    const { name, copyDigest, verdict } = crd;
    const restores = isWrite(verdict) && verdict.drift;
    metrics.writes.inc({ action: restores ? 'restore' : verdict.action });
    drift[restores ? 'wrote' : 'saw'](name, copyDigest);
    observer.crds.rememberWrite(target, crd, written, step.write.spec);
    if (result.error === undefined && !crd.isWide && !crd.rescue)
      observer.crds.rememberMatch(target, copyDigest, written);
  }
  for (const crd of result.marked) {
    metrics.writes.inc({ action: 'protect' });
    releaseLogger(parts.log, release.metadata).info({ crd }, 'marked CRD so that Helm keeps it');
  }
}

/** Applies the plan's steps, with the words for them stored first, so that no crash leaves a write untold. */
export async function carryOut(parts: ConvergeParts, look: Look, plan: Plan): Promise<Result> {
  const { reporter, leadership, servedMarginMs } = parts;
  const { release, target, artifact } = look.inputs;
  const { drift } = look.followed;
  const { writing } = reporter.journalOf(release);
  const earlier = writing && writing.at < leadership.aloneBefore ? writing : undefined;
  const news = newsOf(plan, earlier, Date.now());
  const coming = news.notes.filter(({ crd, digest }) => !drift.isFoughtOver(crd, baseDigest(digest)));
  const done = landed(earlier, plan);
  // What an interrupted look wrote of the same chart is told together with the rest.
  const carried = earlier?.chart === news.chart ? done : [];
  const older = earlier && carried !== done ? { ...earlier, notes: done } : undefined;
  if (older || coming.length > 0)
    await reporter.tell(release, older, { ...news, notes: [...carried, ...coming] }, artifact.revision);

  const destination = { client: target.client, namespace: plan.intent.release.helmNamespace, servedMarginMs };
  const result = await apply(plan.kind === 'steps' ? plan.steps : [], destination);
  remember(parts, look, plan, result);

  const notes = [...carried, ...coming.filter(({ crd }) => result.written.has(crd))];
  // Without a clear answer, a write may have landed all the same.
  const unclear = result.error !== undefined && !hasStatus(result.error, 409) && !isRefusal(result.error);
  const open = coming.filter(({ crd }) => unclear && !result.written.has(crd));
  if (earlier || coming.length > 0)
    await reporter.tell(release, { ...news, notes }, { ...news, at: 0, notes: open }, artifact.revision);
  if (result.error !== undefined) throw result.error as Error;
  return result;
}
