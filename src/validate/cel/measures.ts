// Kubernetes' CEL functions for resource quantities, such as `500Mi`, and for semantic versions.
import { parse, type SemVer } from 'semver';
import { spend } from '../budget.ts';
import { fail, Opaque, type Functions } from './values.ts';
import type { Library } from './cel.ts';

/** The value of a quantity is held in billionths. */
const NANOS_PER_UNIT = 10n ** 9n;

const MAX_INT64 = 2n ** 63n - 1n;
const fitsInt64 = (value: bigint): boolean => BigInt.asIntN(64, value) === value;

class Quantity extends Opaque<bigint> {
  /**
   * Go holds a quantity as a 64-bit integer times this power of ten. The scale is undefined if Go uses a big decimal
   * instead, which never counts as an integer.
   */
  readonly scale: number | undefined;

  constructor(nanos: bigint, scale: number | undefined) {
    super(nanos);
    const fits = scale !== undefined && scale >= -9 && fitsInt64(nanos / 10n ** BigInt(scale + 9));
    this.scale = fits ? scale : undefined;
  }

  /** Go decides this by how the quantity was written, so neither `1000m` nor `100Ti` is an integer. */
  get isInteger(): boolean {
    return this.scale !== undefined && this.scale >= 0 && fitsInt64(this.value / NANOS_PER_UNIT);
  }
}

class Version extends Opaque<SemVer> {}

const QUANTITY = /^(?=.)([-+]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([-+]?\d+))?$/;

/** Mirrors ParseQuantity in apimachinery: pkg/api/resource/quantity.go. */
function readQuantity(text: string): Quantity | undefined {
  const match = QUANTITY.exec(text);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', binary, decimal = ' ', exponent] = match;
  // The decimal suffixes are three powers of ten apart, and the space stands for no suffix.
  const scale = Number(exponent ?? 3 * ('num kMGTPE'.indexOf(decimal) - 3)) - fraction.length;
  spend(Math.abs(scale) * 10 + text.length);
  const powerOf1024 = binary ? 'KMGTPE'.indexOf(binary) + 1 : 0;
  const digits = BigInt(whole + fraction) * NANOS_PER_UNIT * 1024n ** BigInt(powerOf1024);
  const power = 10n ** BigInt(Math.abs(scale));
  const exact = scale < 0 ? (digits + power - 1n) / power : digits * power;
  const nanos = binary && exact > MAX_INT64 * NANOS_PER_UNIT ? MAX_INT64 * NANOS_PER_UNIT : exact;
  // Go guesses from the number of digits whether 64 bits will do.
  const length = (whole.replace(/^0+/, '').length || 1) + fraction.length;
  const isShort = binary ? fraction === '' && length + 3 * powerOf1024 <= 14 : length <= 18;
  return new Quantity(sign === '-' ? -nanos : nanos, isShort ? scale : undefined);
}

/** A sum has the finer of the two scales, but the scale of a zero does not count. */
function scaleOfSum(a: Quantity, b: Quantity): number | undefined {
  if (a.scale === undefined || b.scale === undefined) return undefined;
  if (b.value === 0n) return a.scale;
  return a.value === 0n ? b.scale : Math.min(a.scale, b.scale);
}

function add(a: Quantity, b: Quantity | bigint, sign = 1n): Quantity {
  const other = typeof b === 'bigint' ? new Quantity(b * NANOS_PER_UNIT, 0) : b;
  return new Quantity(a.value + sign * other.value, scaleOfSum(a, other));
}
const subtract = (a: Quantity, b: Quantity | bigint): Quantity => add(a, b, -1n);

/** Drops a leading `v` and leading zeros, and fills in a missing minor or patch number. */
function normalizeVersion(text: string): string {
  const trimmed = text.replace(/^v/, '').replace(/^[\d.]+/, (core) => core.replace(/\b0+(?=\d)/g, ''));
  return /^\d+(\.\d+)?$/.test(trimmed) ? `${trimmed}.0.0`.split('.', 3).join('.') : trimmed;
}

function readVersion(text: string, normalize = false): Version | undefined {
  const full = normalize ? normalizeVersion(text) : text;
  const parsed = /^\d\S*$/.test(full) ? parse(full) : null;
  return parsed ? new Version(parsed) : undefined;
}

const isVersion = (text: string, normalize?: boolean): boolean => readVersion(text, normalize) !== undefined;
const version = (text: string, normalize?: boolean): Version => readVersion(text, normalize) ?? fail('not a version');

const comparisonsFor = (type: string, compare: (a: never, b: never) => number): Functions => ({
  [`${type}.compareTo(${type})`]: (a, b) => BigInt(compare(a, b)),
  [`${type}.isLessThan(${type})`]: (a, b) => compare(a, b) < 0,
  [`${type}.isGreaterThan(${type})`]: (a, b) => compare(a, b) > 0,
});

export const MEASURES: Library = {
  types: { Quantity, Semver: Version },
  functions: {
    'quantity(string)': (text: string) => readQuantity(text) ?? fail('not a quantity'),
    'isQuantity(string)': (text: string) => readQuantity(text) !== undefined,
    'sign(Quantity)': ({ value }: Quantity) => BigInt(Math.sign(Number(value))),
    'Quantity.isInteger()': ({ isInteger }: Quantity) => isInteger,
    'Quantity.asInteger()': ({ value, isInteger }: Quantity) =>
      isInteger ? value / NANOS_PER_UNIT : fail('not an integer'),
    'Quantity.asApproximateFloat()': ({ value }: Quantity) => Number(value) / 1e9,
    'Quantity.add(Quantity)': add,
    'Quantity.add(int)': add,
    'Quantity.sub(Quantity)': subtract,
    'Quantity.sub(int)': subtract,
    ...comparisonsFor('Quantity', (a: Quantity, b: Quantity) => Math.sign(Number(a.value - b.value))),

    'semver(string)': version,
    'semver(string, bool)': version,
    'isSemver(string)': isVersion,
    'isSemver(string, bool)': isVersion,
    'Semver.major()': ({ value }: Version) => BigInt(value.major),
    'Semver.minor()': ({ value }: Version) => BigInt(value.minor),
    'Semver.patch()': ({ value }: Version) => BigInt(value.patch),
    ...comparisonsFor('Semver', (a: Version, b: Version) => a.value.compare(b.value)),
  },
};
