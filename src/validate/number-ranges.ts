// From 1.36 on, Kubernetes checks that a number is in the range of its format, such as `int32`.
import type { Schema } from '../crd/types.ts';
import { toNumber } from '../json.ts';
import { numberCheck, type Check } from './keywords.ts';

const FIRST_MINOR_VERSION = 36;

/** Returns undefined if the version is not known. A version is written as in `1.36` or `v1.36.2-eks-1`. */
export function checksNumberRanges(kubeVersion: string | undefined): boolean | undefined {
  const minor = /^v?1\.(\d+)/.exec(kubeVersion ?? '')?.[1];
  return minor === undefined ? undefined : Number(minor) >= FIRST_MINOR_VERSION;
}

const isIntegerOf =
  (bits: number) =>
  (n: number | bigint): boolean =>
    Number.isInteger(Number(n)) && n >= -(2 ** (bits - 1)) && n < 2 ** (bits - 1);

/** Returns the test for the range of a numeric type (kube-openapi: IsValueValidAgainstRange). */
function rangeOf({ type, format }: Schema): { name: string; includes: (n: number | bigint) => boolean } | undefined {
  if (type === 'integer')
    return format === 'int32'
      ? { name: 'format int32', includes: isIntegerOf(32) }
      : { name: 'format int64', includes: isIntegerOf(64) };
  if (type !== 'number' || format !== 'float') return undefined;
  return { name: 'format float', includes: (n) => Number.isFinite(Math.fround(Number(n))) };
}

export function* numberRangeChecks(schema: Schema): Generator<Check> {
  const range = rangeOf(schema);
  if (!range) return;
  // The check of the type already refuses a fraction for an integer.
  const isInRange = (n: number | bigint): boolean => range.includes(typeof n === 'number' ? Math.trunc(n) : n);
  yield { ...numberCheck(range.name, isInRange), isNumberRange: true };
  // A bound that is out of the range makes the API server refuse every value.
  for (const keyword of ['minimum', 'maximum', 'multipleOf']) {
    const bound = toNumber(schema[keyword]);
    if (bound !== undefined && !range.includes(bound))
      yield { ...numberCheck(`${keyword} ${bound} does not fit ${range.name}`, () => false), isNumberRange: true };
  }
}
