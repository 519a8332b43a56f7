import { toCel } from '../validate/cel/values.ts';
import { Cel } from '../validate/cel/cel.ts';
import type { Json } from '../json.ts';
import type { HelmRelease } from './types.ts';

const cel = new Cel(['self', 'dep']);
/** The expression runs while helm-controller waits for its chart, and other releases wait behind it. */
const MAX_STEPS = 100_000;

/**
 * Evaluates a `readyExpr`. If it fails on these objects, say on a missing field, the dependency is not ready, as in
 * helm-controller. If we cannot evaluate it, the dependency counts as ready, because helm-controller may find it so and
 * would then go ahead without the CRDs.
 */
export function isReadyBy(expression: string, self: HelmRelease, dep: HelmRelease): boolean {
  const variables = { self: toCel(self as unknown as Json), dep: toCel(dep as unknown as Json) };
  return cel.compile(expression, MAX_STEPS)(variables) ?? true;
}
