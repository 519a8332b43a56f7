import { isObject, mergeDeep, own, setOwn, type JsonObject } from '../json.ts';
import { parseYamlMap, splitDocuments, YamlTally } from './yaml.ts';

/** Mirrors Helm's MergeMaps. The result shares whatever only one side has, and `composeValues` depends on that. */
export const mergeValues = mergeDeep;

/** Merges like `mergeValues` but in place, so that many small documents do not each copy a large one. */
function mergeInto(base: JsonObject, top: JsonObject): JsonObject {
  for (const [key, value] of Object.entries(top)) {
    const below = own(base, key);
    setOwn(base, key, isObject(value) && isObject(below) ? mergeInto(below, value) : value);
  }
  return base;
}

/** Reads a chart's values.yaml or a `-f` file, whose documents are merged in order. */
export function parseValuesFile(data: Buffer, file: string, tally = new YamlTally()): JsonObject {
  return splitDocuments(data, file)
    .map((document) => parseYamlMap(document, tally))
    .reduce(mergeInto);
}
