import SemVer from 'semver/classes/semver.js';
import parse from 'semver/functions/parse.js';

// Helm reads versions and ranges with Masterminds/semver. npm's ranges differ from those in commas, `!=`,
// pre-releases and the empty range, so npm's semver only parses and orders versions here.

const SUFFIX = String.raw`(-[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)?(?:\+[\dA-Za-z-]+(?:\.[\dA-Za-z-]+)*)?`;
const VERSION = new RegExp(String.raw`^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?${SUFFIX}$`);
const PATTERN = String.raw`v?(\d+|[xX*])(?:\.(\d+|[xX*]))?(?:\.(\d+|[xX*]))?${SUFFIX}`;
const TERM = new RegExp(String.raw`^(!=|>=|=>|<=|=<|~>|[=><~^]|)${PATTERN}$`);
const MAX_RANGE_LENGTH = 512;

/** Accepts a leading `v` and a missing minor or patch. Build metadata is dropped. */
export function parseVersion(text: string): SemVer | undefined {
  const [, major, minor = '0', patch = '0', prerelease = ''] = VERSION.exec(text) ?? [];
  return parse(`${Number(major)}.${Number(minor)}.${Number(patch)}${prerelease}`) ?? undefined;
}

/** Returns a negative number if `a` is lower, zero if both are equal, and undefined if either is no version. */
export function compareVersions(a: string, b: string): number | undefined {
  const left = parseVersion(a);
  const right = parseVersion(b);
  return left && right && left.compare(right);
}

/** One comparison of a range, such as `>=1.2`. */
interface Term {
  readonly operator: string;
  readonly bound: SemVer;
  /** How many of major, minor and patch are given as numbers, and not left out or a wildcard. */
  readonly given: number;
}

function parseTerm([, operator = '', major, minor, patch, prerelease = '']: RegExpExecArray): Term {
  const numbers = [major, minor, patch, undefined].map(Number);
  const given = numbers.findIndex(Number.isNaN);
  const bound = [...numbers.slice(0, given), 0, 0, 0].slice(0, 3).join('.');
  return { operator, given, bound: parseVersion(bound + prerelease) ?? new SemVer(`${Number.MAX_SAFE_INTEGER}.0.0`) };
}

/** Compares only the first `parts` of major, minor and patch. */
function compareParts(version: SemVer, bound: SemVer, parts: number): number {
  const differences = [version.major - bound.major, version.minor - bound.minor, version.patch - bound.patch];
  return differences.slice(0, parts).find((difference) => difference !== 0) ?? 0;
}

function meetsTilde(version: SemVer, { bound, given }: Term): boolean {
  const isZero = bound.major + bound.minor + bound.patch === 0;
  const allowsAny = isZero && (given === 0 || given === 3);
  return version.compare(bound) >= 0 && (allowsAny || compareParts(version, bound, given === 1 ? 1 : 2) === 0);
}

/** Returns how many of major, minor and patch a `^` term pins. */
function partsPinnedByCaret({ bound, given }: Term): number {
  if (bound.major > 0 || given === 1) return 1;
  return bound.minor > 0 || given === 2 ? 2 : 3;
}

function meets(version: SemVer, term: Term): boolean {
  const { operator, bound, given } = term;
  const order = version.compare(bound);
  const orderOfGivenParts = given === 1 || given === 2 ? compareParts(version, bound, given) : order;
  switch (operator) {
    case '>':
      return orderOfGivenParts > 0;
    case '<':
      return order < 0;
    case '>=':
    case '=>':
      return order >= 0;
    case '<=':
    case '=<':
      return (given === 0 ? compareParts(version, bound, 2) : orderOfGivenParts) <= 0;
    case '!=':
      return orderOfGivenParts !== 0 || (given === 2 && version.comparePre(bound) !== 0);
    case '~':
    case '~>':
      return meetsTilde(version, term);
    case '^':
      return order >= 0 && compareParts(version, bound, partsPinnedByCaret(term)) === 0;
    default:
      return given === 3 ? order === 0 : meetsTilde(version, term);
  }
}

/** Mirrors Helm's IsCompatibleRange. A range that is empty or malformed matches nothing. */
export function inRange(range: string, text: string): boolean {
  const version = parseVersion(text);
  if (!version || range.length > MAX_RANGE_LENGTH) return false;
  const groups = range.split('||').map((group) =>
    group
      .replace(/\s+/g, ' ')
      .trim()
      .replace(/([^\s,]+) - ([^\s,]+)/g, '>=$1, <=$2')
      .replace(/([=><~^]) /g, '$1')
      .replace(/ ?, ?/g, ' '),
  );
  const terms = groups.map((group) => group.split(' ').map((term) => TERM.exec(term)));
  if (!terms.every((group) => group.every((term) => term !== null))) return false;
  return terms.some((group) => {
    const parsed = group.map(parseTerm);
    const allowsPrerelease = parsed.some(({ bound }) => bound.prerelease.length > 0);
    return (version.prerelease.length === 0 || allowsPrerelease) && parsed.every((term) => meets(version, term));
  });
}

/** Mirrors ParseVersion in fluxcd/pkg: version, which wants three parts, so that a tag such as `4281937` is no version. */
export const isFullVersion = (text: string): boolean => text.split('.').length >= 3 && parseVersion(text) !== undefined;

/** Returns the item with the highest full version in the range. Of equal versions, the first wins. */
export function highestInRange<T>(range: string, items: readonly T[], versionOf: (item: T) => string): T | undefined {
  return items
    .filter((item) => isFullVersion(versionOf(item)) && inRange(range, versionOf(item)))
    .sort((a, b) => compareVersions(versionOf(b), versionOf(a)) ?? 0)[0];
}
