// Parses durations and timestamps as Go does, for CEL and for the formats of a schema.
import { Duration } from '@marcbachmann/cel-js/evaluator';
import { fail, type Functions } from './values.ts';

const SECOND = 1_000_000_000n;
/** The nanoseconds in each unit of a duration. */
export const NANOS = {
  ns: 1n,
  us: 1000n,
  ms: 1_000_000n,
  s: SECOND,
  m: 60n * SECOND,
  h: 3600n * SECOND,
};

export const durationOf = (nanos: bigint): Duration => new Duration(nanos / SECOND, Number(nanos % SECOND));

/** Returns the nanoseconds of a duration, as Go's `time.ParseDuration` reads it. */
export function parseDuration(text: string): bigint | undefined {
  const unsigned = text.replace(/^[-+]/, '');
  if (unsigned === '0') return 0n;
  if (unsigned.length > 1000) return undefined;
  let total = 0n;
  let parsedLength = 0;
  const terms = unsigned.replace(/[µμ]/g, 'u').matchAll(/(?=\.?\d)0*(\d{0,19})(?:\.(\d{0,18})\d*)?([num]s|[smh])/gy);
  for (const [term, whole = '', fraction = '', unit] of terms) {
    total += (BigInt(whole + fraction) * NANOS[unit as keyof typeof NANOS]) / 10n ** BigInt(fraction.length);
    parsedLength += term.length;
  }
  if (parsedLength === 0 || parsedLength < unsigned.length || total >= 2n ** 63n) return undefined;
  return text.startsWith('-') ? -total : total;
}

/** The date is printed again and compared, because JavaScript would take February 30 for a day in March. */
export const isDate = (text: string): boolean =>
  /^\d{4}-\d\d-\d\d$/.test(text) && (new Date(text).toJSON() as string | null)?.slice(0, 10) === text;

/** Parses an RFC 3339 timestamp, to the millisecond. */
export function parseTimestamp(text: string): Date | undefined {
  const isValid =
    isDate(text.slice(0, 10)) && /^.{10}T([01]\d|2[0-3]):\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:\d\d)$/.test(text);
  const time = isValid ? Date.parse(text.replace(',', '.')) : NaN;
  return Number.isNaN(time) ? undefined : new Date(time);
}

const withinCelRange = (time: Date): Date =>
  time.getUTCFullYear() >= 1 && time.getUTCFullYear() <= 9999 ? time : fail('timestamp overflow');

export const TIME: Functions = {
  'duration(string)': (text: string) => durationOf(parseDuration(text) ?? fail('not a duration')),
  'duration(google.protobuf.Duration)': (duration: Duration) => duration,
  'timestamp(string)': (text: string) => withinCelRange(parseTimestamp(text) ?? fail('not a timestamp')),
  'timestamp(int)': (seconds: bigint) => withinCelRange(new Date(Number(seconds) * 1000)),
  'timestamp(google.protobuf.Timestamp)': (time: Date) => time,
};
