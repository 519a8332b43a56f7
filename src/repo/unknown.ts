import { InputError } from '../errors.ts';
import { isObject, type Json } from '../json.ts';

/** The checkout may well be right, and only the cluster or another source has the answer. */
export class Unknowable extends InputError {}

const VARIABLE = /__unknown_(\w{1,256}?)_variable__/g;
const ENCRYPTED = 'ENC[AES256_GCM,';

/** Stands for a variable's value. It is plain text wherever YAML has it. */
export const unknownVariable = (name: string): string => `__unknown_${name.slice(0, 256)}_variable__`;

export const variablesIn = (value: unknown): string[] => [
  ...new Set([...JSON.stringify(value ?? null).matchAll(VARIABLE)].map(([, name]) => `\${${name ?? ''}}`)),
];

/** Writes each unknown variable as the checkout does. */
export const withVariables = (text: string): string => text.replace(VARIABLE, '${$1}');

export const isEncrypted = (text: string): boolean => text.includes(ENCRYPTED);

export const isUnknown = (text: string): boolean => isEncrypted(text) || text.search(VARIABLE) >= 0;

/** Where a value holds something unknown, as in `.spec.hosts[]`. */
export function unknownPaths(value: Json, path = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => unknownPaths(item, `${path}[]`));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, child]) =>
      isUnknown(key) ? [path] : unknownPaths(child, `${path}.${key}`),
    );
  return typeof value === 'string' && isUnknown(value) ? [path] : [];
}

/** Leaves out each key whose whole value is unknown. As text, it would switch on whatever it guards. */
export function withoutUnknown<T extends Json>(value: T): T {
  if (Array.isArray(value)) return value.map(withoutUnknown) as T;
  if (!isObject(value)) return value;
  const isBlank = (child: Json): boolean =>
    typeof child === 'string' && isUnknown(child) && (isEncrypted(child) || child.replace(VARIABLE, '') === '');
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, child]) => (isBlank(child) ? [] : [[key, withoutUnknown(child)]])),
  ) as T;
}
