import { mebibytes } from '../chart/limits.ts';
import { InputError } from '../errors.ts';
import { MAX_MANIFEST_BYTES, MAX_NESTING, withGlobs } from './limits.ts';
import { isUnknown, unknownVariable } from './unknown.ts';

// Flux's post-build substitution, which differs from a shell's (fluxcd/pkg: envsubst).

/** A variable's value, which is empty if it is unset. Undefined if it cannot be known. */
export type Variables = (name: string) => string | undefined;

const HEAD = /(#?)([\p{L}\p{Nd}_]+)(:[-=?+]|[=:]|[,^]{1,2}|\/[/#%]?|##?|%%?|(?=\}))/uy;

/** Cuts off the shortest or the longest end that the glob matches. */
function trim(value: string, operator: string, glob: string): string {
  // Here a star also matches a slash.
  const source = glob.replace(/\[\^?[\w-]+\]|[^]/gu, (part) =>
    part === '*' ? '.*' : part === '?' ? '.' : part.length > 2 ? part : part.replace(/[$()+.[\\\]^{|}]/, '\\$&'),
  );
  const pattern = new RegExp(`^${source}$`, 's');
  const lengths = Array.from({ length: value.length }, (_, i) => (operator.length > 1 ? value.length - i : i + 1));
  const atStart = operator.startsWith('#');
  const length = lengths.find((n) => pattern.test(atStart ? value.slice(0, n) : value.slice(-n))) ?? 0;
  return atStart ? value.slice(length) : value.slice(0, value.length - length);
}

function substring(value: string, [offset = '', length]: readonly string[]): string {
  if (![offset, length ?? '0'].every((text) => /^[-+]?\d+$/.test(text))) return value;
  return value.slice(Number(offset)).slice(0, length === undefined ? undefined : Number(length));
}

function evaluate(value: string, operator: string, args: readonly string[]): string {
  const [first = '', second] = args;
  if (/^[#%]/.test(operator)) return trim(value, operator, first);
  switch (operator) {
    case ',':
      return value.replace(/^./u, (letter) => letter.toLowerCase());
    case '^':
      return value.replace(/^./u, (letter) => letter.toUpperCase());
    case ',,':
      return value.toLowerCase();
    case '^^':
      return value.toUpperCase();
    case ':':
      return substring(value, args);
    case '/':
      return value.replace(first, () => second ?? '');
    case '//':
      return value.split(first).join(second ?? '');
    case '/#':
      return second && value.startsWith(first) ? second + value.slice(first.length) : value;
    case '/%':
      return second && value.endsWith(first) ? value.slice(0, value.length - first.length) + second : value;
    default:
      return value || first;
  }
}

export function substitute(text: string, variables: Variables): string {
  let at = 0;
  const fail = (): never => {
    throw new InputError('a ${...} is no valid substitution; write $${...} to keep it as text');
  };

  /** Reads up to one of `ends`, or to the end of the text. A character of `escapes` may be doubled. */
  function readText(ends: string, escapes: string, depth: number): string {
    let result = '';
    while (at < text.length && !ends.includes(text.charAt(at))) {
      const [char, next] = [text.charAt(at), text.charAt(at + 1)];
      const isEscape = escapes.includes(char) && (next === char || (char === '\\' && next === '/'));
      const opens = char === '$' && next === '{';
      at += isEscape || opens ? 2 : 1;
      result += isEscape ? next : opens ? readExpression(depth + 1) : char;
      if (result.length > MAX_MANIFEST_BYTES)
        throw new InputError(`its variables take an object over the limit of ${mebibytes(MAX_MANIFEST_BYTES)}`);
    }
    return result;
  }

  function readArguments(operator: string, depth: number): string[] {
    if (/^[,^]|^$/.test(operator)) return [];
    const separator = operator === ':' ? ':' : operator.startsWith('/') ? '/' : '';
    const escapes = separator === '/' ? '$\\' : '';
    const first = readText(separator === '/' ? '/' : `${separator}}`, escapes, depth);
    if (text[at] !== separator) return [first];
    while (text[at] === separator) at++;
    return [first, readText('}', escapes, depth)];
  }

  function readExpression(depth: number): string {
    HEAD.lastIndex = at;
    const [head, wantsLength, name = '', operator = ''] = HEAD.exec(text) ?? fail();
    if (depth > MAX_NESTING || (wantsLength && operator)) fail();
    at += head.length;
    const args = readArguments(operator, depth);
    if (text[at++] !== '}') fail();
    const value = variables(name);
    if (value === undefined || (operator !== '' && isUnknown(value))) return unknownVariable(name.replace(/\W/g, '_'));
    if (operator === '//' && value.length * (args[1]?.length ?? 0) > MAX_MANIFEST_BYTES) fail();
    return wantsLength ? String(Buffer.byteLength(value)) : evaluate(value, operator, args);
  }

  return text.includes('${') ? withGlobs('postBuild', () => readText('', '$', 0)) : text.split('$$').join('$');
}
