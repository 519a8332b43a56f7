import { parse, type SemVer } from 'semver';
import { spend } from '../budget.ts';
import { fail, Opaque, type Functions } from './values.ts';
import type { Library } from './cel.ts';

// Kubernetes' CEL functions for resource quantities, such as `500Mi`, and for semantic versions.

/** A quantity is held in billionths. */
const NANOS_PER_UNIT = 10n ** 9n;

class Quantity extends Opaque {
  readonly nanos: bigint;
  /** Go decides this by how the quantity was written, so `1000m` is not an integer. */
  readonly isInteger: boolean;

  constructor(nanos: bigint, isWhole: boolean) {
    super();
    this.nanos = nanos;
    this.isInteger = isWhole && BigInt.asIntN(64, nanos / NANOS_PER_UNIT) === nanos / NANOS_PER_UNIT;
  }

  get identity(): string {
    return String(this.nanos);
  }
}

class Version extends Opaque {
  readonly parsed: SemVer;

  constructor(parsed: SemVer) {
    super();
    this.parsed = parsed;
  }

  get identity(): string {
    return this.parsed.version;
  }
}

const QUANTITY = /^(?=.)([-+]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([-+]?\d+))?$/;

function readQuantity(text: string): Quantity | undefined {
  const match = QUANTITY.exec(text);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', binary, decimal = ' ', exponent] = match;
  // The decimal suffixes are three powers of ten apart, and the space stands for no suffix.
  const scale = Number(exponent ?? 3 * ('num kMGTPE'.indexOf(decimal) - 3)) - fraction.length;
  spend(Math.abs(scale) * 10 + text.length);
  const digits = BigInt(whole + fraction) * NANOS_PER_UNIT * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const power = 10n ** BigInt(Math.abs(scale));
  const nanos = scale < 0 ? (digits + power - 1n) / power : digits * power;
  return new Quantity(sign === '-' ? -nanos : nanos, scale >= 0);
}

function add(a: Quantity, b: Quantity | bigint, sign = 1n): Quantity {
  const other = typeof b === 'bigint' ? new Quantity(b * NANOS_PER_UNIT, true) : b;
  return new Quantity(a.nanos + sign * other.nanos, a.isInteger && other.isInteger);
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
    'sign(Quantity)': ({ nanos }: Quantity) => BigInt(Math.sign(Number(nanos))),
    'Quantity.isInteger()': ({ isInteger }: Quantity) => isInteger,
    'Quantity.asInteger()': ({ nanos, isInteger }: Quantity) =>
      isInteger ? nanos / NANOS_PER_UNIT : fail('not an integer'),
    'Quantity.asApproximateFloat()': ({ nanos }: Quantity) => Number(nanos) / 1e9,
    'Quantity.add(Quantity)': add,
    'Quantity.add(int)': add,
    'Quantity.sub(Quantity)': subtract,
    'Quantity.sub(int)': subtract,
    ...comparisonsFor('Quantity', (a: Quantity, b: Quantity) => Math.sign(Number(a.nanos - b.nanos))),

    'semver(string)': version,
    'semver(string, bool)': version,
    'isSemver(string)': isVersion,
    'isSemver(string, bool)': isVersion,
    'Semver.major()': ({ parsed }: Version) => BigInt(parsed.major),
    'Semver.minor()': ({ parsed }: Version) => BigInt(parsed.minor),
    'Semver.patch()': ({ parsed }: Version) => BigInt(parsed.patch),
    ...comparisonsFor('Semver', (a: Version, b: Version) => a.parsed.compare(b.parsed)),
  },
};
