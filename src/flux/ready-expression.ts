import { toCel } from '../validate/cel/values.ts';
import { Cel } from '../validate/cel/cel.ts';
import type { Json } from '../json.ts';
import type { HelmRelease } from './types.ts';

const cel = new Cel(['self', 'dep']);
/** It runs at the gate, where other releases wait. */
const MAX_STEPS = 100_000;

/**
 * Evaluates a `readyExpr`. One that fails on these objects, say on a missing field, is not ready, as in helm-controller.
 * One that we cannot evaluate is ready: helm-controller may find it so, and would then go ahead without the CRDs.
 */
export function isReadyBy(expression: string, self: HelmRelease, dep: HelmRelease): boolean {
  return (
    cel.compile(expression, MAX_STEPS)({ self: toCel(self as unknown as Json), dep: toCel(dep as unknown as Json) }) ??
    true
  );
}
