import { fail, Opaque } from './values.ts';
import type { Library } from './cel.ts';
import { formatAddress, parseAddress, parseUrl, type Address, type UrlParts } from '../addresses.ts';

// Kubernetes' CEL functions for IP addresses, CIDRs and URLs.

/** An address with a prefix length. A single IP address is a range whose prefix is the whole address. */
class AddressRange extends Opaque {
  readonly address: Address;
  readonly length: number;

  constructor(address: Address, length: number = address.bits) {
    super();
    this.address = address;
    this.length = length;
  }

  get identity(): string {
    return formatAddress(this.address);
  }

  mask({ bits, value }: Address): Address {
    const rest = BigInt(bits - this.length);
    return { bits, value: (value >> rest) << rest };
  }

  contains({ address, length }: AddressRange): boolean {
    const isNarrower = address.bits === this.address.bits && length >= this.length;
    return isNarrower && this.mask(address).value === this.mask(this.address).value;
  }
}

class Ip extends AddressRange {}

class Cidr extends AddressRange {
  override get identity(): string {
    return `${super.identity}/${this.length}`;
  }
}

class Url extends Opaque {
  readonly parts: UrlParts;

  constructor(parts: UrlParts) {
    super();
    this.parts = parts;
  }

  get identity(): string {
    return JSON.stringify(this.parts);
  }
}

/** Kubernetes refuses an IPv4 address in IPv6's notation, such as `::ffff:1.2.3.4`. */
function readIp(text: string): Ip | undefined {
  const address = parseAddress(text);
  return address && address.value >> 32n !== 0xffffn ? new Ip(address) : undefined;
}

function readCidr(text: string): Cidr | undefined {
  const [, start = '', length] = /^([^/]*)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const address = readIp(start)?.address;
  return address && Number(length) <= address.bits ? new Cidr(address, Number(length)) : undefined;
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
  return (address) => ranges.some((range) => range.contains(address));
}

const UNSPECIFIED = ['0.0.0.0/32', '::/128'];
const LOOPBACK = ['127.0.0.0/8', '::1/128'];
const LINK_LOCAL = ['169.254.0.0/16', 'fe80::/10'];
const isSpecial = inAnyOf(...UNSPECIFIED, ...LOOPBACK, ...LINK_LOCAL, '224.0.0.0/4', 'ff00::/8', '255.255.255.255/32');
const MULTICAST_ON_LINK = Array.from({ length: 16 }, (_, flags) => `ff${flags.toString(16)}2::/16`);

function queryOf({ parts }: Url): Map<string, string[]> {
  const groups = Map.groupBy(new URLSearchParams(parts.query), ([key]) => key);
  return new Map([...groups].map(([key, pairs]) => [key, pairs.map(([, value]) => value)]));
}

export const NETWORK: Library = {
  types: { IP: Ip, CIDR: Cidr, URL: Url },
  functions: {
    'ip(string)': ip,
    'isIP(string)': (text: string) => readIp(text) !== undefined,
    '@ip.isCanonical(string)': (text: string) => ip(text).identity === text,
    'IP.family()': ({ address }: Ip) => (address.bits === 32 ? 4n : 6n),
    'IP.isUnspecified()': inAnyOf(...UNSPECIFIED),
    'IP.isLoopback()': inAnyOf(...LOOPBACK),
    'IP.isLinkLocalUnicast()': inAnyOf(...LINK_LOCAL),
    'IP.isLinkLocalMulticast()': inAnyOf('224.0.0.0/24', ...MULTICAST_ON_LINK),
    'IP.isGlobalUnicast()': (address: Ip) => !isSpecial(address),

    'cidr(string)': cidr,
    'isCIDR(string)': (text: string) => readCidr(text) !== undefined,
    'CIDR.containsIP(IP)': (range: Cidr, address: Ip) => range.contains(address),
    'CIDR.containsIP(string)': (range: Cidr, text: string) => range.contains(ip(text)),
    'CIDR.containsCIDR(CIDR)': (range: Cidr, other: Cidr) => range.contains(other),
    'CIDR.containsCIDR(string)': (range: Cidr, text: string) => range.contains(cidr(text)),
    'CIDR.ip()': ({ address }: Cidr) => new Ip(address),
    'CIDR.masked()': (range: Cidr) => new Cidr(range.mask(range.address), range.length),
    'CIDR.prefixLength()': ({ length }: Cidr) => BigInt(length),

    'url(string)': url,
    'isURL(string)': (text: string) => parseUrl(text) !== undefined,
    'URL.getScheme()': ({ parts }: Url) => parts.scheme,
    'URL.getHost()': ({ parts }: Url) => parts.host,
    'URL.getHostname()': ({ parts }: Url) => parts.host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1'),
    'URL.getPort()': ({ parts }: Url) => /:(\d*)$/.exec(parts.host)?.[1] ?? '',
    'URL.getEscapedPath()': ({ parts }: Url) => parts.path.replace(/[^\w.~!$&'()*+,;=:@/[\]%-]/gu, encodeURIComponent),
    'URL.getQuery()': queryOf,
  },
};
