// Translates a ResourceSet's template into one for Helm. Both are Go templates with the Sprig functions. The Flux Operator
// has `<<` and `>>` as delimiters, adds the functions `inputs` and `slugify`, and fails on an input that is missing.
import { InputError } from '../../errors.ts';
import { isObject, type Json } from '../../json.ts';

const GO_STRING = String.raw`"(?:[^"\\\n]|\\.)*"|${'`[^`]*`'}|'(?:[^'\\\n]|\\.)*'`;
/** Matches one piece of an action: a string, a comment, a name with the fields that follow it, its end, or any other character. */
const TOKEN = new RegExp(String.raw`${GO_STRING}|/\*.*?\*/|[$.\w]+|>>|.`, 'sy');

/** Splits a template into plain text and actions. An action is the list of its tokens. */
function parse(template: string): (string | string[])[] {
  const parts: (string | string[])[] = [];
  let position = 0;
  for (let start = template.indexOf('<<'); start >= 0; start = template.indexOf('<<', position)) {
    const action: string[] = [];
    parts.push(template.slice(position, start), action);
    TOKEN.lastIndex = start + 2;
    for (let token = TOKEN.exec(template)?.[0]; token !== '>>'; token = TOKEN.exec(template)?.[0]) {
      if (token === undefined) throw new InputError('its template has a << that no >> closes');
      action.push(token);
    }
    position = TOKEN.lastIndex;
  }
  return [...parts, template.slice(position)];
}

/** Helm would print nothing for a missing key. `pluck` returns an empty list for one, on which `index` fails. */
const strictLookup = (map: string, key: string): string => `(index (pluck ${JSON.stringify(key)} ${map}) 0)`;

function translateToken(token: string): string {
  const [name, ...keys] = token.split('.');
  if (name === 'inputs') return keys.reduce(strictLookup, '$__inputs');
  return token === 'slugify' ? 'include "slugify"' : token;
}

/** Returns the body of a named template for Helm, which takes one set of inputs as its argument. */
export function toHelmTemplate(template: string): string {
  const body = parse(template).map((part) =>
    typeof part === 'string' ? part.replaceAll('{', '{{"{"}}') : `{{${part.map(translateToken).join('')}}}`,
  );
  return `{{$__inputs := .}}${body.join('')}`;
}

/** Finds the input that Helm's error shows to be missing. */
export const missingInputIn = (helmError: string): string | undefined =>
  /at <index \(pluck "(\w+)"[^]*out of range/.exec(helmError)?.[1];

/** Tells whether a template chooses what to print by one of these inputs. */
export const branchesOn = (template: string, keys: readonly string[]): boolean =>
  parse(template).some(
    (part) =>
      Array.isArray(part) &&
      part.some((token) => /^(if|with|range|ternary)$/.test(token)) &&
      part.some((token) => keys.some((key) => token.split(/[."]/).includes(key))),
  );

/** Writes a value as an expression. In Helm's values every number is a float, whereas the operator keeps integers. */
export function goLiteral(value: Json): string {
  if (Array.isArray(value)) return `(list ${value.map(goLiteral).join(' ')})`;
  if (isObject(value)) return `(dict ${Object.entries(value).flat().map(goLiteral).join(' ')})`;
  return value === null ? 'nil' : JSON.stringify(value);
}

/** The operator's `slugify`, for ASCII text whose slug has at most 63 characters. The rest is refused. */
export const SLUGIFY = String.raw`{{ define "slugify" -}}
{{ $words := . | replace "&" "and" | replace "@" "at" | replace "\"" "" | replace "'" "" | lower -}}
{{ $slug := regexReplaceAll "[^a-z0-9_]+" $words "-" | trimAll "-_" -}}
{{ if or (regexMatch "[^[:ascii:]]" .) (gt (len $slug) 63) }}{{ fail "slugify" }}{{ end -}}
{{ $slug }}{{ end }}`;
