// Checks the `format` of a string as the API server does (kube-openapi: pkg/validation/strfmt). Its formats are laxer
// than their RFCs in some places, and stricter in others.
import { isDate, NANOS, parseDuration } from './cel/time.ts';
import { own } from '../json.ts';
import { matches } from './regex.ts';
import { parseAddress, parseUrl } from './addresses.ts';

export type Format = (text: string) => boolean;

const matching =
  (pattern: RegExp): Format =>
  (text) =>
    pattern.test(text);

const DAY = 24n * NANOS.h;
const UNITS: readonly [RegExp, bigint][] = [
  [/^(ns$|nano)/i, NANOS.ns],
  [/^([uµ]s$|micro)/i, NANOS.us],
  [/^(ms$|milli)/i, NANOS.ms],
  [/^(s$|sec)/i, NANOS.s],
  [/^(m$|min)/i, NANOS.m],
  [/^(hr?$|hour)/i, NANOS.h],
  [/^(d$|day)/i, DAY],
  [/^(wk?$|week)/i, 7n * DAY],
];

/** Returns nanoseconds. Besides Go's durations, the format accepts any text with something like `3 days` in it. */
export function parseLaxDuration(text: string): bigint | undefined {
  const terms = [...text.matchAll(/(?<!\d)(\d{1,19})[ \t\n\f\r]*([a-zA-Zµ]+)/g)].flatMap(([, count = '', word = '']) =>
    UNITS.filter(([unit]) => unit.test(word)).map(([, nanos]) => BigInt(count) * nanos),
  );
  return parseDuration(text) ?? (terms.length > 0 ? terms.reduce((a, b) => a + b) : undefined);
}

function isDateTime(text: string): boolean {
  const [date = '', time = ''] = text.toLowerCase().split('t');
  return isDate(date) && /^([01]\d|2[0-3])(:[0-5]\d){2}([^\n]\d+)?(z|[-+]\d\d:\d\d)$/u.test(time);
}

/** The formats `ipv4` and `cidr` allow leading zeros. */
const parseLaxAddress = (text: string): ReturnType<typeof parseAddress> =>
  parseAddress(text.replace(/\b0+(?=[\da-f])/gi, ''));

function isCidr(text: string): boolean {
  const [, address = '', length] = /^([^/]*)\/(\d+)$/.exec(text) ?? [];
  return Number(length) <= (parseLaxAddress(address)?.bits ?? -1);
}

const LETTER = String.raw`\d\pS\pL`;
const HOSTNAME = String.raw`^([${LETTER}]-?[${LETTER}]*|([${LETTER}]([-${LETTER}]*[${LETTER}])?\.)+\pL{2,})$`;
const isHostname: Format = (text) =>
  Buffer.byteLength(text) <= 255 &&
  text.split('.').every((label) => Buffer.byteLength(label) <= 63) &&
  matches(text, HOSTNAME);

const ATOM = String.raw`[^\x00-\x20\x7f()<>\[\]:;@\\,".]+`;
const QUOTED = String.raw`"([^"\\\x00-\x08\x0a-\x1f]|\\.)+"`;
const MAILBOX = String.raw`(${ATOM}(\.${ATOM})*|${QUOTED})@[ \t]*(${ATOM}(\.${ATOM})*|\[[\d.:a-fA-F]+\])`;
const COMMENT = String.raw`[ \t]*(\(.*\)[ \t]*)?`;
const EMAIL = String.raw`^[ \t]*(${MAILBOX}|(${ATOM}|${QUOTED}|""|[. \t])*${COMMENT}<[ \t]*${MAILBOX}>)${COMMENT}$`;

function isMac(text: string): boolean {
  const isGrouped = /^[\da-f]{2}([:-])([\da-f]{2}\1)+[\da-f]{2}$|^([\da-f]{4}\.)+[\da-f]{4}$/i;
  return text.length < 60 && isGrouped.test(text) && [12, 16, 40].includes(text.replace(/\W/g, '').length);
}

/** Makes a format whose digits must match `shape`, and must have a weighted sum that is a multiple of `modulus`. */
const withChecksum =
  (ignored: RegExp, shape: RegExp, modulus: number, weigh: (digit: number, fromEnd: number) => number): Format =>
  (text) => {
    const digits = text.replace(ignored, '');
    const values = Array.from(digits, (char, i) => weigh(char === 'X' ? 10 : Number(char), digits.length - 1 - i));
    return shape.test(digits) && values.reduce((a, b) => a + b) % modulus === 0;
  };

const isIsbn10 = withChecksum(/[\s-]/g, /^\d{9}[\dX]$/, 11, (digit, fromEnd) => digit * (fromEnd + 1));
const isIsbn13 = withChecksum(/[\s-]/g, /^\d{13}$/, 10, (digit, fromEnd) => digit * (fromEnd % 2 ? 3 : 1));
const CARD =
  /^(4\d{12}(\d{3})?|5[1-5]\d{14}|6(011|5\d\d)\d{12}|3[47]\d{13}|3(0[0-5]|[68]\d)\d{11}|(2131|1800|35\d{3})\d{11})$/;

/** The Luhn checksum doubles every second digit from the end, and adds up the digits of the result. */
function luhnWeight(digit: number, fromEnd: number): number {
  if (fromEnd % 2 === 0) return digit;
  return digit > 4 ? digit * 2 - 9 : digit * 2;
}

const uuid = (version = '[\\da-f]', variant = '[\\da-f]'): Format =>
  matching(new RegExp(`^[\\da-f]{8}-?[\\da-f]{4}-?${version}[\\da-f]{3}-?${variant}[\\da-f]{3}-?[\\da-f]{12}$`, 'i'));

function isRgb(text: string): boolean {
  const parts = /^rgb\((.*)\)$/s.exec(text)?.[1]?.split(',') ?? [];
  return parts.length === 3 && parts.every((part) => /^\s*(0|[1-9]\d*)\s*$/.test(part) && Number(part) < 256);
}

const isLabel = matching(/^[a-z\d]([a-z\d-]*[a-z\d])?$/);
export const isDns1123Label: Format = (text) => text.length <= 63 && isLabel(text);
export const isDns1123Subdomain: Format = (text) => text.length <= 253 && text.split('.').every(isLabel);
export const isDns1035Label: Format = (text) => isDns1123Label(text) && /^[a-z]/.test(text);
export const isLabelValue: Format = (text) => text.length <= 63 && /^([a-z\d]([\w.-]*[a-z\d])?)?$/i.test(text);

export function isQualifiedName(text: string): boolean {
  const [name = '', ...prefixes] = text.split('/').reverse();
  const hasValidPrefix = prefixes.length < 2 && prefixes.every(isDns1123Subdomain);
  return name !== '' && isLabelValue(name) && hasValidPrefix;
}

export const FORMATS = {
  bsonobjectid: matching(/^[\da-f]{24}$/i),
  byte: (text) => text.length % 4 === 0 && /^[a-z\d+/]+={0,2}$/i.test(text),
  cidr: isCidr,
  creditcard: withChecksum(/\D/g, CARD, 10, luhnWeight),
  date: isDate,
  datetime: isDateTime,
  duration: (text) => parseLaxDuration(text) !== undefined,
  email: (text) => matches(text, EMAIL),
  hexcolor: matching(/^#?([\da-f]{3}){1,2}$/i),
  hostname: isHostname,
  ipv4: (text) => text.includes('.') && parseLaxAddress(text) !== undefined,
  ipv6: (text) => parseAddress(text)?.bits === 128,
  isbn: (text) => isIsbn10(text) || isIsbn13(text),
  isbn10: isIsbn10,
  isbn13: isIsbn13,
  mac: isMac,
  rgbcolor: isRgb,
  ssn: matching(/^\d{3}[- ]\d\d[- ]\d{4}$/),
  uri: (text) => parseUrl(text) !== undefined,
  uuid: uuid(),
  uuid3: uuid('3'),
  uuid4: uuid('4', '[89ab]'),
  uuid5: uuid('5', '[89ab]'),
} satisfies Record<string, Format>;

/** Returns undefined for a format that the API server ignores. */
export const formatNamed = (name: string): Format | undefined => own<Format>(FORMATS, name.replaceAll('-', ''));
