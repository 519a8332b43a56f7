import { mebibytes } from '../../chart/limits.ts';
import { InputError } from '../../errors.ts';
import { MAX_MANIFEST_BYTES, MAX_NESTING, withGlobTimeout } from '../limits.ts';
import { isUnknown, placeholderFor } from '../unknown.ts';

// Substitutes post-build variables as Flux does (fluxcd/pkg: envsubst), which is not quite as a shell does.

/**
 * Returns a variable's value: null if the variable is not set, and undefined if its value cannot be known. `hasDefault`
 * tells whether the expression allows for a variable that is not set, as `${NAME:=default}` does.
 */
export type Variables = (name: string, hasDefault?: boolean) => string | null | undefined;

const DEFAULT_OPERATOR = /^:?[-=?+]$/;

/** Matches what follows `${`: an optional `#` that asks for the length, the variable's name, and the operator. */
const EXPRESSION_HEAD = /(#?)([\p{L}\p{Nd}_]+)(:[-=?+]|[=:]|[,^]{1,2}|\/[/#%]?|##?|%%?|(?=\}))/uy;

/** Matches text that has no meaning anywhere in an expression. A string that grows by single characters takes 32 bytes for each. */
const PLAIN_TEXT = /[^$\\/:}]+/y;

/** Translates a wildcard, a character class or a character of a glob. Here a star also matches a slash. */
function globPartToRegex(part: string): string {
  if (part === '*') return '.*';
  if (part === '?') return '.';
  const isClass = part.length > 2;
  return isClass ? part : part.replace(/[$()+.[\\\]^{|}]/, '\\$&');
}

/** Cuts off the prefix (`#`) or suffix (`%`) that the glob matches: the shortest, or the longest for `##` and `%%`. */
function trim(value: string, operator: string, glob: string): string {
  const source = glob.replace(/\[\^?[\w-]+\]|[^]/gu, globPartToRegex);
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

/** Only a substring (`:`) and a replacement (`/`) take two arguments. */
function argumentSeparator(operator: string): string {
  if (operator === ':') return ':';
  return operator.startsWith('/') ? '/' : '';
}

/** Replaces each `${...}` in a text. A variable whose value cannot be known becomes a placeholder. */
export function substitute(text: string, variables: Variables): string {
  let position = 0;
  const fail = (): never => {
    throw new InputError('a ${...} is no valid substitution; write $${...} to keep it as text');
  };

  /** Reads up to one of `ends`, or to the end of the text. A doubled character of `escapes` stands for itself. */
  function readText(ends: string, escapes: string, depth: number): string {
    let result = '';
    while (position < text.length && !ends.includes(text.charAt(position))) {
      const char = text.charAt(position);
      const next = text.charAt(position + 1);
      const isEscapedSlash = char === '\\' && next === '/';
      if (escapes.includes(char) && (next === char || isEscapedSlash)) {
        position += 2;
        result += next;
      } else if (char === '$' && next === '{') {
        position += 2;
        result += readExpression(depth + 1);
      } else {
        PLAIN_TEXT.lastIndex = position;
        const [plain = char] = PLAIN_TEXT.exec(text) ?? [];
        position += plain.length;
        result += plain;
      }
      if (result.length > MAX_MANIFEST_BYTES)
        throw new InputError(`its variables take an object over the limit of ${mebibytes(MAX_MANIFEST_BYTES)}`);
    }
    return result;
  }

  function readArguments(operator: string, depth: number): string[] {
    if (/^[,^]|^$/.test(operator)) return [];
    const separator = argumentSeparator(operator);
    const escapes = separator === '/' ? '$\\' : '';
    const first = readText(separator === '/' ? '/' : `${separator}}`, escapes, depth);
    if (text[position] !== separator) return [first];
    while (text[position] === separator) position++;
    return [first, readText('}', escapes, depth)];
  }

  function readExpression(depth: number): string {
    EXPRESSION_HEAD.lastIndex = position;
    const [head, wantsLength, name = '', operator = ''] = EXPRESSION_HEAD.exec(text) ?? fail();
    if (depth > MAX_NESTING || (wantsLength && operator)) fail();
    position += head.length;
    const args = readArguments(operator, depth);
    if (text[position++] !== '}') fail();
    const found = variables(name, DEFAULT_OPERATOR.test(operator));
    const value = found === null ? '' : found;
    if (value === undefined || (operator !== '' && isUnknown(value))) return placeholderFor(name.replace(/\W/g, '_'));
    if (operator === '//' && value.length * (args[1]?.length ?? 0) > MAX_MANIFEST_BYTES) fail();
    return wantsLength ? String(Buffer.byteLength(value)) : evaluate(value, operator, args);
  }

  return text.includes('${') ? withGlobTimeout('postBuild', () => readText('', '$', 0)) : text.split('$$').join('$');
}
