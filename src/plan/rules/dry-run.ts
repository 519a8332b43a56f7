import type { WriteContent } from '../facts.ts';
import type { Intent } from '../intent.ts';
import { needsContent, shapeOf } from '../form/shape.ts';
import { isMarked, rejectionHolds, writeOf, type CrdUnderReview, type Rule } from '../crd-under-review.ts';
import { UNCHANGED } from '../verdict.ts';

/**
 * A new CRD counts, and so does a new copy in crds/ that keeps all fields and the storage version. The event about a
 * rejection names the CRDs that were written, and only those from crds/ have a stamp that shows it.
 */
function onlyWidens(crd: CrdUnderReview, { shape, dropsWebhook }: WriteContent, intent: Intent): boolean {
  const { live, templated } = crd;
  if (!live) return true;
  const isWide = shape.kind === 'wide' && (shape.holdStorage || live.diffToChart.newStorage === undefined);
  return isWide && !dropsWebhook && !templated && !isMarked(crd, intent);
}

/** The API server has the last word on whether a write is valid, and on whether it changes anything. */
export const dryRun: Rule = (crd, intent) => {
  const { content, dryRun: answer } = crd;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  if (!content || needsContent(crd, shape)) return { need: 'content', shape };
  if (content.same && isMarked(crd, intent)) return UNCHANGED;
  if (!answer) return { need: 'dry-run', write: writeOf(crd, content), onlyWidens: onlyWidens(crd, content, intent) };
  if ('changesSpec' in answer) return !answer.changesSpec && isMarked(crd, intent) ? UNCHANGED : undefined;
  const refusals = [{ kind: 'rejected', message: answer.rejection } as const];
  return { action: 'refuse', holds: rejectionHolds(crd, intent), refusals };
};
