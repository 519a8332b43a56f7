import { setValues } from '../chart/strvals.ts';
import { mergeValues } from '../chart/values.ts';
import { parseYamlMap, YamlTally } from '../chart/yaml.ts';
import { InputError, messageOf } from '../errors.ts';
import { cloneJson, own, type JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { resourcePath } from '../kube/objects.ts';
import type { HelmRelease, ValuesReference } from './types.ts';

export interface DataObject {
  readonly data?: Readonly<Record<string, string>>;
}

function setPath(values: JsonObject, { targetPath = '', literal }: ValuesReference, text: string): void {
  if (literal) setValues(values, `${targetPath}=${text.replace(/[\\,[\]{}]/g, '\\$&')}`, 'strings');
  else if (/^(["'])(.*\1)?$/s.test(text))
    setValues(values, `${targetPath}=${text.replace(/^["']+|(?<!["'])["']+$/g, '')}`, 'strings');
  else setValues(values, `${targetPath}=${text}`, 'typed');
}

/**
 * Mirrors ChartValuesFromReferences in fluxcd/pkg. `spec.values` is merged last, yet a targetPath beats it wherever
 * the write lands in a map or list that the result shares with it. So nothing here may copy more than Go does.
 */
export function composeValues(
  { metadata, spec }: HelmRelease,
  objects: readonly (DataObject | undefined)[],
): JsonObject {
  const inline = cloneJson(spec.values ?? {});
  const tally = new YamlTally();
  let values: JsonObject = {};
  for (const [i, reference] of (spec.valuesFrom ?? []).entries()) {
    const { kind, name, targetPath, optional } = reference;
    const key = reference.valuesKey || 'values.yaml';
    const object = `${kind} ${metadata.namespace}/${name}`;
    const stored = own(objects[i]?.data, key);
    if (stored === undefined) {
      if (optional) continue;
      throw new InputError(
        objects[i] ? `valuesFrom: ${object} has no key ${key}` : `valuesFrom: ${object} does not exist`,
      );
    }
    const data = Buffer.from(stored, kind === 'Secret' ? 'base64' : 'utf8');
    const file = `valuesFrom: key ${key} of ${object}`;
    values = mergeValues(values, targetPath ? inline : parseYamlMap({ file, data, line: 0 }, tally));
    try {
      if (targetPath) setPath(values, reference, data.toString());
    } catch (error) {
      throw new InputError(`${file} cannot be set at ${targetPath ?? ''}: ${messageOf(error)}`);
    }
  }
  return mergeValues(values, inline);
}

/** Reads the referenced objects live, and keeps none of them. */
export async function readValues(client: KubeClient, release: HelmRelease): Promise<JsonObject> {
  const reads = new Map<string, Promise<DataObject | undefined>>();
  const objects = (release.spec.valuesFrom ?? []).map(async ({ kind, name }) => {
    const path = resourcePath('v1', kind === 'Secret' ? 'secrets' : 'configmaps', release.metadata.namespace, name);
    if (!reads.has(path)) reads.set(path, client.find(path));
    return reads.get(path);
  });
  return composeValues(release, await Promise.all(objects));
}
