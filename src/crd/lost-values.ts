import { asObject, isObject, own, sameJson, type Json, type JsonObject } from '../json.ts';
import { formatPath, ITEMS, type Path } from './schema.ts';

// Compares an object before and after a round trip through another API version, to find the values that were lost.

/** Lists the paths at which `after` lacks or changes a value of `before`. `0`, `false`, `""`, `[]` and `{}` count. */
function changedPaths(before: Json, after: Json | undefined, path: Path): Path[] {
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length)
    return before.flatMap((item, index) => changedPaths(item, after[index], [...path, ITEMS]));
  if (isObject(before) && isObject(after))
    return Object.entries(before).flatMap(([key, value]) => changedPaths(value, own(after, key), [...path, key]));
  return sameJson(before, after) ? [] : [path];
}

/** An admission webhook may stamp a label or an annotation anew on each write, so only one that vanishes counts. */
function vanishedMarks(before: Json | undefined, after: Json | undefined): Path[] {
  const keysOf = (metadata: Json | undefined, field: string): string[] =>
    Object.keys(asObject(asObject(metadata)[field]));
  return ['labels', 'annotations'].flatMap((field) =>
    keysOf(before, field)
      .filter((key) => !keysOf(after, field).includes(key))
      .map((key) => ['metadata', field, key]),
  );
}

/** Returns an object without the parts that the API server and the object's controller fill in. */
export function userFieldsOf(object: JsonObject): JsonObject {
  const filledIn = ['apiVersion', 'metadata', 'status'];
  return Object.fromEntries(Object.entries(object).filter(([key]) => !filledIn.includes(key)));
}

/** Lists the paths outside `status`, such as `v1.spec.color`, whose values differ between two copies of one object. */
export function lostValues(version: string, before: JsonObject, after: JsonObject): string[] {
  const paths = [...changedPaths(userFieldsOf(before), after, []), ...vanishedMarks(before.metadata, after.metadata)];
  return [...new Set(paths.map((path) => formatPath(version, path)))];
}
