// Looks up a field in a schema, by the path that the API server gives in an error of server-side apply.
import { itemsOf, KEEP_EVERYTHING, otherKeysOf, propertyOf } from './schema.ts';
import type { Schema } from './types.ts';

/** A key may itself have dots, so each dot and each bracket may be the end of the path's first key. */
function splitsOf(path: string): [key: string, rest: string][] {
  const ends = [...path.matchAll(/(?!^)[.[]|$/g)].map(({ index }) => index);
  return ends.map((end) => [path.slice(1, end), path.slice(end)]);
}

/** Tells whether an object of this schema can have a value at `path`, such as `.spec.ports[].name`. */
export function declaresField(schema: Schema, path: string): boolean {
  if (path === '' || schema === KEEP_EVERYTHING) return true;
  if (path.startsWith('[]')) return declaresField(itemsOf(schema), path.slice(2));
  const splits = splitsOf(path);
  const properties = splits.flatMap(([key, rest]) => {
    const property = propertyOf(schema, key);
    return property ? [{ property, rest }] : [];
  });
  if (properties.length > 0) return properties.some(({ property, rest }) => declaresField(property, rest));
  // The error names a field inside a value of the map, so the map's key is not the whole of a longer path.
  const values = otherKeysOf(schema);
  const rests = splits.map(([, rest]) => rest).filter((rest) => rest !== '' || splits.length === 1);
  return values !== undefined && rests.some((rest) => declaresField(values, rest));
}
