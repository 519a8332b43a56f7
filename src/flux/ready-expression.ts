import { runInNewContext } from 'node:vm';
import { Environment } from '@marcbachmann/cel-js';
import { InputError } from '../errors.ts';
import type { HelmRelease } from './types.ts';

const TIMEOUT_MS = 250;

const environment = new Environment({ homogeneousAggregateLiterals: false, enableOptionalTypes: true })
  .registerVariable('self', 'dyn')
  .registerVariable('dep', 'dyn');

/** CEL tells integers from doubles, and takes integers as BigInt. */
function toCel(release: HelmRelease): unknown {
  return JSON.parse(JSON.stringify(release), (_key, value: unknown) =>
    Number.isInteger(value) ? BigInt(value as number) : value,
  );
}

/** Evaluates a `readyExpr`. One that fails on these objects, say on a missing field, is not ready, as in helm-controller. */
export function isReadyBy(expression: string, self: HelmRelease, dep: HelmRelease): boolean {
  if (!environment.check(expression).valid) {
    throw new InputError(
      `the readyExpr for the dependency ${dep.metadata.name} is invalid, or uses CEL that flux-crds does not support`,
    );
  }
  const evaluate = (): unknown => environment.evaluate(expression, { self: toCel(self), dep: toCel(dep) });
  try {
    // The context is only there for its timeout: a tenant's expression must not keep the gate from answering.
    return runInNewContext('evaluate()', { evaluate }, { timeout: TIMEOUT_MS }) === true;
  } catch {
    return false;
  }
}
