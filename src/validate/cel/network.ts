// Kubernetes' CEL functions for IP addresses, CIDRs and URLs.
import { fail, Opaque } from './values.ts';
import type { Library } from './cel.ts';
import { formatAddress, parseAddress, parseUrl, type Address, type UrlParts } from '../addresses.ts';

/** An address with a prefix length. The prefix of a single IP address is the whole address. */
interface Prefix extends Address {
  readonly length: number;
}

class Ip extends Opaque<Prefix> {
  override get identity(): string {
    return formatAddress(this.value);
  }
}

class Cidr extends Opaque<Prefix> {
  override get identity(): string {
    return `${formatAddress(this.value)}/${this.value.length}`;
  }
}

class Url extends Opaque<UrlParts> {
  override get identity(): string {
    return JSON.stringify(this.value);
  }
}

/** Clears the bits that follow the prefix. */
function masked({ bits, value, length }: Prefix): Prefix {
  const rest = BigInt(bits - length);
  return { bits, value: (value >> rest) << rest, length };
}

function contains({ value: outer }: Cidr, { value: inner }: Ip | Cidr): boolean {
  const isNarrower = inner.bits === outer.bits && inner.length >= outer.length;
  return isNarrower && masked({ ...inner, length: outer.length }).value === masked(outer).value;
}

/** Kubernetes refuses an IPv4 address in IPv6's notation, such as `::ffff:1.2.3.4`. */
function readIp(text: string): Ip | undefined {
  const address = parseAddress(text);
  return address && address.value >> 32n !== 0xffffn ? new Ip({ ...address, length: address.bits }) : undefined;
}

function readCidr(text: string): Cidr | undefined {
  const [, start = '', length] = /^([^/]*)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const address = readIp(start)?.value;
  return address && Number(length) <= address.bits ? new Cidr({ ...address, length: Number(length) }) : undefined;
}

const ip = (text: string): Ip => readIp(text) ?? fail('not an IP address');
const cidr = (text: string): Cidr => readCidr(text) ?? fail('not a CIDR');

/** The whole text must be valid, although the fragment is then left out. */
function url(text: string): Url {
  const parts = parseUrl(text) && parseUrl(text.replace(/#.*/s, ''));
  return new Url(parts ?? fail('not a URL'));
}

function inAnyOf(...texts: string[]): (address: Ip) => boolean {
  const ranges = texts.map(cidr);
  return (address) => ranges.some((range) => contains(range, address));
}

const UNSPECIFIED = ['0.0.0.0/32', '::/128'];
const LOOPBACK = ['127.0.0.0/8', '::1/128'];
const LINK_LOCAL = ['169.254.0.0/16', 'fe80::/10'];
const isSpecial = inAnyOf(...UNSPECIFIED, ...LOOPBACK, ...LINK_LOCAL, '224.0.0.0/4', 'ff00::/8', '255.255.255.255/32');
const MULTICAST_ON_LINK = Array.from({ length: 16 }, (_, flags) => `ff${flags.toString(16)}2::/16`);

function queryOf({ value }: Url): Map<string, string[]> {
  const groups = Map.groupBy(new URLSearchParams(value.query), ([key]) => key);
  return new Map([...groups].map(([key, pairs]) => [key, pairs.map(([, value]) => value)]));
}

export const NETWORK: Library = {
  types: { IP: Ip, CIDR: Cidr, URL: Url },
  functions: {
    'ip(string)': ip,
    'isIP(string)': (text: string) => readIp(text) !== undefined,
    '@ip.isCanonical(string)': (text: string) => ip(text).identity === text,
    'IP.family()': ({ value }: Ip) => (value.bits === 32 ? 4n : 6n),
    'IP.isUnspecified()': inAnyOf(...UNSPECIFIED),
    'IP.isLoopback()': inAnyOf(...LOOPBACK),
    'IP.isLinkLocalUnicast()': inAnyOf(...LINK_LOCAL),
    'IP.isLinkLocalMulticast()': inAnyOf('224.0.0.0/24', ...MULTICAST_ON_LINK),
    'IP.isGlobalUnicast()': (address: Ip) => !isSpecial(address),

    'cidr(string)': cidr,
    'isCIDR(string)': (text: string) => readCidr(text) !== undefined,
    'CIDR.containsIP(IP)': contains,
    'CIDR.containsIP(string)': (range: Cidr, text: string) => contains(range, ip(text)),
    'CIDR.containsCIDR(CIDR)': contains,
    'CIDR.containsCIDR(string)': (range: Cidr, text: string) => contains(range, cidr(text)),
    'CIDR.ip()': ({ value }: Cidr) => new Ip({ ...value, length: value.bits }),
    'CIDR.masked()': ({ value }: Cidr) => new Cidr(masked(value)),
    'CIDR.prefixLength()': ({ value }: Cidr) => BigInt(value.length),

    'url(string)': url,
    'isURL(string)': (text: string) => parseUrl(text) !== undefined,
    'URL.getScheme()': ({ value }: Url) => value.scheme,
    'URL.getHost()': ({ value }: Url) => value.host,
    'URL.getHostname()': ({ value }: Url) => value.host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1'),
    'URL.getPort()': ({ value }: Url) => /:(\d*)$/.exec(value.host)?.[1] ?? '',
    'URL.getEscapedPath()': ({ value }: Url) => value.path.replace(/[^\w.~!$&'()*+,;=:@/[\]%-]/gu, encodeURIComponent),
    'URL.getQuery()': queryOf,
  },
};
