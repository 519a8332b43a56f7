import { InputError } from '../errors.ts';
import { isObject, type Json } from '../json.ts';

// A checkout does not show every value: a post-build variable may come from the cluster, and SOPS encrypts others.
// An unknown variable is replaced by a placeholder, which the functions here find again.

/** The checkout may well be right, but only the cluster or another source has the answer. */
export class UnknowableError extends InputError {}

/** An object refers to a Flux source that nothing in the checkout defines. */
export class UndefinedSourceError extends UnknowableError {}

const PLACEHOLDER = /__unknown_(\w{1,256}?)_variable__/g;
const SOPS_PREFIX = 'ENC[AES256_GCM,';

/** Stands in for a variable's value. The placeholder is a plain string wherever it lands in YAML. */
export const placeholderFor = (name: string): string => `__unknown_${name.slice(0, 256)}_variable__`;

/** Lists the variables whose placeholders are in a value, each as `${NAME}`. */
export const unknownVariablesIn = (value: unknown): string[] => [
  ...new Set([...JSON.stringify(value ?? null).matchAll(PLACEHOLDER)].map(([, name]) => `\${${name ?? ''}}`)),
];

/** Turns each placeholder back into `${NAME}`, as the checkout writes it. */
export const restoreVariables = (text: string): string => text.replace(PLACEHOLDER, '${$1}');

export const isEncrypted = (text: string): boolean => text.includes(SOPS_PREFIX);

/** Lists the strings in a value that SOPS has encrypted. */
export const ciphertextsIn = (value: unknown): string[] =>
  JSON.stringify(value ?? null)
    .split('"')
    .filter(isEncrypted);

export const isUnknown = (text: string): boolean => isEncrypted(text) || text.search(PLACEHOLDER) >= 0;

/** Lists the paths at which a value holds something unknown, as in `.spec.hosts[]`. */
export function unknownPaths(value: Json, path = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => unknownPaths(item, `${path}[]`));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, child]) =>
      isUnknown(key) ? [path] : unknownPaths(child, `${path}.${key}`),
    );
  return typeof value === 'string' && isUnknown(value) ? [path] : [];
}

/** Leaves out each key whose whole value is unknown. A template would take the placeholder or ciphertext for true. */
export function withoutUnknown<T extends Json>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutUnknown) as T;
  if (!isObject(value)) return value;
  const isWhollyUnknown = (child: Json): boolean =>
    typeof child === 'string' && isUnknown(child) && (isEncrypted(child) || child.replace(PLACEHOLDER, '') === '');
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, child]) => (isWhollyUnknown(child) ? [] : [[key, withoutUnknown(child)]])),
  ) as T;
}
