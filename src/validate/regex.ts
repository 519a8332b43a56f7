// Runs the patterns of schemas and CEL rules with RE2, as Go does, and charges the work to the current budget.
import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { spend } from './budget.ts';

const MAX_PATTERN_LENGTH = 10_000;
const MAX_EXPANDED_SIZE = 20_000;

export class PatternTooLarge extends RangeError {}

const compiled = new LRUCache<string, RE2JS>({
  max: 300,
  maxSize: 100_000,
  sizeCalculation: (re) => re.programSize(),
  ttl: 60_000,
  ttlAutopurge: true,
});

/** Estimates the pattern's length once repeats such as `{100}` are written out, as compiling it does. */
function expandedSize(pattern: string): number {
  const sizesBeforeOpenGroups: number[] = [];
  let size = 0;
  let lastAtomSize = 0;
  const tokens = /\\Q.*?(?:\\E|$)|\\[pPx]\{\w*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]?|\{(?:\d+,)?(\d+),?\}|./gs;
  for (const [token, count] of pattern.matchAll(tokens)) {
    if (token === '(') {
      sizesBeforeOpenGroups.push(size);
      size = 0;
      lastAtomSize = 0;
    } else if (token === ')') {
      lastAtomSize = size;
      size += sizesBeforeOpenGroups.pop() ?? 0;
    } else if (count) {
      size += lastAtomSize * Number(count);
    } else {
      lastAtomSize = token.startsWith('\\Q') ? token.length : 1;
      size += lastAtomSize;
    }
  }
  return size;
}

function compile(pattern: string): RE2JS {
  spend(Math.min(pattern.length, MAX_PATTERN_LENGTH) * 10);
  if (pattern.length > MAX_PATTERN_LENGTH || expandedSize(pattern) > MAX_EXPANDED_SIZE) throw new PatternTooLarge();
  // A case-insensitive range of Unicode is costly, because RE2 folds its characters one at a time.
  if (/\(\?\w*i/.test(pattern)) spend(40_000 * (pattern.match(/-(\\x\{|[^\0-\x7f])/g)?.length ?? 0));
  const regex = RE2JS.compile(pattern);
  compiled.set(pattern, regex);
  spend(regex.programSize() * 30);
  return regex;
}

/** Compiles a pattern, and charges for one search of `text`. Throws if the pattern is invalid or too large. */
export function regexFor(pattern: string, text: string): RE2JS {
  const regex = compiled.get(pattern) ?? compile(pattern);
  spend(1 + (text.length * regex.programSize()) / 20);
  return regex;
}

/** The library's own `test` would be faster, but it keeps up to 8 MB of states for each pattern. */
export const matches = (text: string, pattern: string): boolean => regexFor(pattern, text).matcher(text).find();
