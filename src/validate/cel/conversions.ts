// CEL's `int`, `uint`, `double` and `string`, as cel-go has them (common/types). The versions of cel-js read and print
// numbers as JavaScript does, so that `int('')` would be 0.
import { isUtf8 } from 'node:buffer';
import { UnsignedInt, type Duration } from '@marcbachmann/cel-js/evaluator';
import { nanosOf, fail, type Functions } from './values.ts';

const DECIMAL_FLOAT = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
const HEX_FLOAT = /^([-+]?)0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?p([-+]?\d+)$/i;

const toInt = (value: bigint): bigint => (BigInt.asIntN(64, value) === value ? value : fail('integer overflow'));
const toUint = (value: bigint): UnsignedInt =>
  BigInt.asUintN(64, value) === value ? new UnsignedInt(value) : fail('unsigned integer overflow');

/** Reads decimal digits with an optional sign, as Go's `strconv.ParseInt` does. */
const parseInteger = (text: string): bigint => (/^[-+]?0*\d{1,20}$/.test(text) ? BigInt(text) : fail('not an integer'));

const truncate = (value: number): bigint => (Number.isFinite(value) ? BigInt(Math.trunc(value)) : fail('not finite'));

function parseFiniteDouble(text: string): number {
  // Go allows an underscore between two digits.
  const digits = text.replace(/^[-+]?0x/i.test(text) ? /(?<=[\da-fx])_(?=[\da-f])/gi : /(?<=\d)_(?=\d)/g, '');
  if (DECIMAL_FLOAT.test(digits)) return Number(digits);
  const [, sign, whole = '', fraction = '', exponent] = HEX_FLOAT.exec(digits) ?? fail('not a number');
  return (sign === '-' ? -1 : 1) * Number(`0x${whole}${fraction}`) * 2 ** (Number(exponent) - 4 * fraction.length);
}

/** Mirrors Go's `strconv.ParseFloat`, for which a number that is too large is an error. */
function parseDouble(text: string): number {
  if (/^nan$/i.test(text)) return NaN;
  if (/^[-+]?inf(inity)?$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  const value = parseFiniteDouble(text);
  return Number.isFinite(value) ? value : fail('out of range');
}

/** Mirrors Go's `%g`, which writes an exponent of at least two digits for numbers below 0.0001 or from a million up. */
export function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : `${value > 0 ? '+' : '-'}Inf`;
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  const isPlain = Math.abs(value) >= 1e-4 && Math.abs(value) < 1e6;
  return isPlain ? String(value) : value.toExponential().replace(/(?<=e[-+])\d$/, '0$&');
}

/** Go never writes an exponent for the seconds of a duration. */
const formatSeconds = (duration: Duration): string =>
  (Number(nanosOf(duration)) / 1e9).toLocaleString('en', { useGrouping: false, maximumFractionDigits: 20 });

const unchanged = (value: unknown): unknown => value;

export const CONVERSIONS: Functions = {
  'int(int)': unchanged,
  'int(uint)': ({ value }: UnsignedInt) => toInt(value),
  // cel-go refuses the lowest integer if it comes as a double.
  'int(double)': (value: number) => (value > -(2 ** 63) ? toInt(truncate(value)) : fail('integer overflow')),
  'int(string)': (text: string) => toInt(parseInteger(text)),
  'int(google.protobuf.Timestamp)': (time: Date) => BigInt(Math.floor(time.getTime() / 1000)),
  'int(google.protobuf.Duration)': nanosOf,

  'uint(uint)': unchanged,
  'uint(int)': toUint,
  'uint(double)': (value: number) => (value >= 0 ? toUint(truncate(value)) : fail('unsigned integer overflow')),
  'uint(string)': (text: string) => (/^\d/.test(text) ? toUint(parseInteger(text)) : fail('not an unsigned integer')),

  'double(double)': unchanged,
  'double(int)': (value: bigint) => Number(value),
  'double(uint)': ({ value }: UnsignedInt) => Number(value),
  'double(string)': parseDouble,

  'string(string)': unchanged,
  'string(bool)': (value: boolean) => String(value),
  'string(int)': (value: bigint) => String(value),
  'string(uint)': ({ value }: UnsignedInt) => String(value),
  'string(double)': formatDouble,
  'string(bytes)': (bytes: Uint8Array) => (isUtf8(bytes) ? Buffer.from(bytes).toString() : fail('not UTF-8')),
  'string(google.protobuf.Timestamp)': (time: Date) => time.toISOString().replace(/\.?0*Z$/, 'Z'),
  'string(google.protobuf.Duration)': (duration: Duration) => `${formatSeconds(duration)}s`,
};
