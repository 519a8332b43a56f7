// cel-go's functions for strings and base64. A position counts code points, whereas JavaScript counts UTF-16 units.
import { spend } from '../budget.ts';
import { formatDouble } from './conversions.ts';
import { fail, sizeOf, type Functions } from './values.ts';
import { matches } from '../regex.ts';

const lengthOf = (text: string): bigint => BigInt(Array.from(text).length);

function substring(text: string, start: bigint, end = lengthOf(text)): string {
  if (start < 0 || start > end || end > lengthOf(text)) fail('index out of range');
  return Array.from(text).slice(Number(start), Number(end)).join('');
}

function findPosition(text: string, part: string, from: bigint, search: 'indexOf' | 'lastIndexOf'): bigint {
  const length = lengthOf(text);
  if (from < 0) fail('index out of range');
  if (part === '') return from < length ? from : length;
  spend(sizeOf(text) * sizeOf(part));
  const at = from < length ? text[search](part, substring(text, 0n, from).length) : -1;
  return at < 0 ? -1n : lengthOf(text.slice(0, at));
}

function join(parts: unknown[], separator = ''): string {
  for (const part of parts) spend(sizeOf(typeof part === 'string' ? part : fail('not a string')) + sizeOf(separator));
  return parts.join(separator);
}

/** Joins the last pieces again, so that at most `limit` are left. A negative limit means no limit. */
function limitPieces(pieces: string[], separator: string, limit: bigint): string[] {
  if (limit < 0 || pieces.length <= limit) return pieces;
  const last = Number(limit) - 1;
  return last < 0 ? [] : [...pieces.slice(0, last), pieces.slice(last).join(separator)];
}

function split(text: string, separator: string, limit = -1n): string[] {
  spend(text.length);
  return limitPieces(separator === '' ? Array.from(text) : text.split(separator), separator, limit);
}

function replace(text: string, old: string, next: string, limit = -1n): string {
  const pieces = old === '' ? ['', ...split(text, ''), ''] : split(text, old);
  return join(limitPieces(pieces, old, limit < 0 ? limit : limit + 1n), next);
}

const ESCAPED_CHARACTERS = '\x07\b\f\n\r\t\v\\"';
const ESCAPE_LETTERS = 'abfnrtv\\"';

function escapeCharacter(char: string): string {
  const index = ESCAPED_CHARACTERS.indexOf(char);
  return index < 0 ? char : `\\${ESCAPE_LETTERS.charAt(index)}`;
}

const quote = (text: string): string => `"${Array.from(text, escapeCharacter).join('')}"`;

const RADIX: Readonly<Record<string, number>> = { d: 10, x: 16, X: 16, o: 8, b: 2 };

/** Kubernetes and Flux format lists, maps and exponents differently, so an expression that does so gets no answer. */
function format(text: string, values: unknown[]): string {
  let next = 0;
  return text.replace(/%(?:\.(\d+))?(.)/g, (_clause, precision: string | undefined, verb: string) => {
    if (verb === '%') return verb;
    const value = next < values.length ? values[next++] : fail('too few arguments');
    spend(1 + sizeOf(value));
    if (verb === 'f' && typeof value === 'number') return value.toFixed(Number(precision ?? 6));
    const hasExponent = typeof value === 'number' && formatDouble(value).includes('e');
    if (verb === 's' && !hasExponent && (typeof value !== 'object' || value === null)) return String(value);
    if (typeof value !== 'bigint' || !RADIX[verb]) throw new RangeError('unsupported clause');
    return verb === 'X' ? value.toString(16).toUpperCase() : value.toString(RADIX[verb]);
  });
}

const isSpace = (char: string): boolean => /\p{White_Space}/u.test(char);

function trim(text: string): string {
  const chars = split(text, '');
  const start = chars.findIndex((char) => !isSpace(char));
  return chars.slice(start, chars.findLastIndex((char) => !isSpace(char)) + 1).join('');
}

export const STRINGS: Functions = {
  'matches(string, string)': matches,
  'string.matches(string)': matches,
  'string.charAt(int)': (text: string, at: bigint) => substring(text, at, at === lengthOf(text) ? at : at + 1n),
  'string.indexOf(string)': (text: string, part: string) => findPosition(text, part, 0n, 'indexOf'),
  'string.indexOf(string, int)': (text: string, part: string, from: bigint) =>
    findPosition(text, part, from, 'indexOf'),
  'string.lastIndexOf(string)': (text: string, part: string) =>
    findPosition(text, part, lengthOf(text) - (part && text ? 1n : 0n), 'lastIndexOf'),
  'string.lastIndexOf(string, int)': (text: string, part: string, from: bigint) =>
    findPosition(text, part, from, 'lastIndexOf'),
  'string.lowerAscii()': (text: string) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()),
  'string.upperAscii()': (text: string) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()),
  'string.replace(string, string)': replace,
  'string.replace(string, string, int)': replace,
  'string.split(string)': split,
  'string.split(string, int)': split,
  'string.substring(int)': substring,
  'string.substring(int, int)': substring,
  'string.trim()': trim,
  'string.reverse()': (text: string) => split(text, '').reverse().join(''),
  'string.format(list)': format,
  'list.join()': join,
  'list.join(string)': join,
  '@strings.quote(string)': quote,
  '@base64.encode(bytes)': (bytes: Uint8Array) => Buffer.from(bytes).toString('base64'),
  '@base64.decode(string)': (text: string) =>
    /^[\w+/\r\n]*={0,2}$/.test(text) && !text.includes('_')
      ? Uint8Array.from(Buffer.from(text, 'base64'))
      : fail('not base64'),
};
