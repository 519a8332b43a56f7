// Parses IP addresses and URLs as Go does, which differs from how a browser does.
import { isIP } from 'node:net';

export interface Address {
  readonly bits: 32 | 128;
  readonly value: bigint;
}

const canonicalV6 = (text: string): string => new URL(`http://[${text}]`).hostname.slice(1, -1);
const fromGroups = (groups: string[], width: bigint): bigint =>
  groups.reduce((value, group) => (value << width) + BigInt(group), 0n);

export function parseAddress(text: string): Address | undefined {
  const family = text.includes('%') ? 0 : isIP(text);
  if (family === 4) return { bits: 32, value: fromGroups(text.split('.'), 8n) };
  if (family !== 6) return undefined;
  const [head = [], tail = []] = canonicalV6(text)
    .split('::')
    .map((half) => half.split(':').map((group) => `0x0${group}`));
  return { bits: 128, value: (fromGroups(head, 16n) << BigInt(128 - 16 * head.length)) + fromGroups(tail, 16n) };
}

export function formatAddress({ bits, value }: Address): string {
  const hex = value.toString(16).padStart(bits / 4, '0');
  return bits === 32 ? Buffer.from(hex, 'hex').join('.') : canonicalV6(hex.replace(/.{4}(?!$)/g, '$&:'));
}

export interface UrlParts {
  readonly scheme: string;
  readonly host: string;
  readonly path: string;
  readonly query: string;
}

const hasBadEscape = (text: string): boolean => /%(?![\da-f]{2})/i.test(text);

function isHost(host: string): boolean {
  const port = host.startsWith('[') ? host.slice(host.lastIndexOf(']') + 1) : /:[^:]*$/.exec(host)?.[0];
  const unescaped = host.replace(/%(25|[89a-f][\da-f])/gi, '');
  return /^(:\d*)?$/.test(port ?? '') && !/[ #%\\^`{|}]/.test(unescaped);
}

/** Accepts an absolute URL or an absolute path, as Go's `url.ParseRequestURI` does. */
export function parseUrl(text: string): UrlParts | undefined {
  if (/[^ -~\x80-\uffff]/.test(text)) return undefined;
  const [, name = '', rest = '', query = ''] = /^(?:([a-z][a-z\d+.-]*):)?([^?]*)\??(.*)$/is.exec(text) ?? [];
  const scheme = name.toLowerCase();
  if (!rest.startsWith('/')) {
    if (scheme) return { scheme, host: '', path: '', query };
    return text === '*' ? { scheme, host: '', path: text, query } : undefined;
  }
  const [, authority = '', path = rest] = (scheme && /^\/\/([^/]*)(.*)$/s.exec(rest)) || [];
  const hostStart = authority.lastIndexOf('@') + 1;
  const user = authority.slice(0, hostStart);
  const host = authority.slice(hostStart);
  const isValidUser = /^[\w.:~!$&'()*+,;=%@-]*$/.test(user) && !hasBadEscape(user);
  return isValidUser && isHost(host) && !hasBadEscape(path) ? { scheme, host, path, query } : undefined;
}
