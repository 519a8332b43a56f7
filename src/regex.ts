import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { spend } from './budget.ts';

const compiled = new LRUCache<string, RE2JS>({ max: 300, maxSize: 200_000, sizeCalculation: (re) => re.programSize() });

/** Go's reading of a pattern, paid for one search of `text`. It throws if the pattern is invalid. */
export function regexFor(pattern: string, text: string): RE2JS {
  let regex = compiled.get(pattern);
  if (!regex) {
    spend(pattern.length * 10);
    compiled.set(pattern, (regex = RE2JS.compile(pattern)));
    spend(regex.programSize() * 10);
  }
  spend(1 + (text.length * regex.programSize()) / 20);
  return regex;
}

export const matches = (text: string, pattern: string): boolean => regexFor(pattern, text).test(text);
