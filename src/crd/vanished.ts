import { isObject, own, type Json } from '../json.ts';
import { ITEMS, type Path } from './schema.ts';

/** The paths at which `before` has a value and `after` has none. */
export function vanished(before: Json, after: Json | undefined, path: Path = []): Path[] {
  if (Array.isArray(before))
    return before.flatMap((item, i) => vanished(item, Array.isArray(after) ? after[i] : undefined, [...path, ITEMS]));
  // A converter that decodes into structs drops what is empty, and means the same by it.
  if (!isObject(before)) return before && after === undefined ? [path] : [];
  return Object.entries(before).flatMap(([key, value]) =>
    vanished(value, isObject(after) ? own(after, key) : undefined, [...path, key]),
  );
}
