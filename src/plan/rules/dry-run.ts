import { needsContent, shapeOf } from '../shape.ts';
import { isMarked, rejectionHolds, writeOf, type Rule } from '../crd-under-review.ts';
import { UNCHANGED } from '../verdict.ts';

/** The API server has the last word on whether a write is valid, and on whether it changes anything. */
export const dryRun: Rule = (crd, intent) => {
  const { content, dryRun: answer } = crd;
  const shape = shapeOf(crd, intent);
  if ('need' in shape) return shape;
  if (!content || needsContent(crd, shape)) return { need: 'content', shape };
  if (content.same && isMarked(crd, intent)) return UNCHANGED;
  if (!answer) return { need: 'dry-run', write: writeOf(crd, content) };
  if ('changesSpec' in answer) return !answer.changesSpec && isMarked(crd, intent) ? UNCHANGED : undefined;
  const refusals = [{ kind: 'rejected', message: answer.rejection } as const];
  return { action: 'refuse', holds: rejectionHolds(crd, intent), refusals };
};
