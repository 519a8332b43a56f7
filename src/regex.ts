import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { spend } from './budget.ts';

const MAX_LENGTH = 10_000;
const MAX_SIZE = 20_000;

export class PatternTooLarge extends RangeError {}

const compiled = new LRUCache<string, RE2JS>({
  max: 300,
  maxSize: 100_000,
  sizeCalculation: (re) => re.programSize(),
  ttl: 60_000,
  ttlAutopurge: true,
});

/** About how long the pattern is with its counted repeats written out, which compiling does. */
function expandedSize(pattern: string): number {
  const outer: number[] = [];
  let [size, last] = [0, 0];
  const tokens = /\\Q.*?(?:\\E|$)|\\[pPx]\{\w*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]?|\{(?:\d+,)?(\d+),?\}|./gs;
  for (const [token, count] of pattern.matchAll(tokens)) {
    if (token === '(') {
      outer.push(size);
      size = last = 0;
    } else if (token === ')') {
      last = size;
      size += outer.pop() ?? 0;
    } else if (count) {
      size += last * Number(count);
    } else {
      last = token.startsWith('\\Q') ? token.length : 1;
      size += last;
    }
  }
  return size;
}

function compile(pattern: string): RE2JS {
  spend(Math.min(pattern.length, MAX_LENGTH) * 10);
  if (pattern.length > MAX_LENGTH || expandedSize(pattern) > MAX_SIZE) throw new PatternTooLarge();
  // Letter case is folded for one character of a range at a time.
  if (/\(\?\w*i/.test(pattern)) spend(40_000 * (pattern.match(/-(\\x\{|[^\0-\x7f])/g)?.length ?? 0));
  const regex = RE2JS.compile(pattern);
  compiled.set(pattern, regex);
  spend(regex.programSize() * 30);
  return regex;
}

/** Go's reading of a pattern, paid for one search of `text`. It throws if the pattern is invalid or too large. */
export function regexFor(pattern: string, text: string): RE2JS {
  const regex = compiled.get(pattern) ?? compile(pattern);
  spend(1 + (text.length * regex.programSize()) / 20);
  return regex;
}

/** `test` is faster, but leaves up to 8 MB of states with each pattern. */
export const matches = (text: string, pattern: string): boolean => regexFor(pattern, text).matcher(text).find();
