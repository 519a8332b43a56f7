// Composes a HelmRelease's values from `spec.valuesFrom` and `spec.values`, as helm-controller does.
import { setValues } from '../chart/strvals.ts';
import { mergeValues } from '../chart/values.ts';
import { parseYamlMap, YamlTally } from '../chart/yaml.ts';
import { once } from '../concurrency.ts';
import { InputError, messageOf } from '../errors.ts';
import { cloneJson, own, type JsonObject } from '../json.ts';
import type { KubeClient } from '../kube/client.ts';
import { keyOf, resourcePath } from '../kube/objects.ts';
import type { ManagerSettings } from './manager-settings.ts';
import type { HelmRelease, ValuesReference } from './types.ts';

export interface DataObject {
  readonly data?: Readonly<Record<string, string>>;
}

/** Finds an object in the release's namespace. A Secret's `data` is in base64. */
export type FindData = (kind: 'ConfigMap' | 'Secret', name: string) => Promise<DataObject | undefined>;

export type ValuesSettings = Pick<ManagerSettings, 'inlineValuesWin'>;

function setPath(values: JsonObject, { targetPath = '', literal }: ValuesReference, text: string): void {
  const isQuoted = /^(["'])(.*\1)?$/s.test(text);
  if (literal) setValues(values, `${targetPath}=${text.replace(/[\\,[\]{}]/g, '\\$&')}`, 'strings');
  else if (isQuoted) setValues(values, `${targetPath}=${text.replace(/^["']+|(?<!["'])["']+$/g, '')}`, 'strings');
  else setValues(values, `${targetPath}=${text}`, 'typed');
}

/**
 * Mirrors ChartValuesFromReferences in fluxcd/pkg. `spec.values` is merged last, yet a targetPath beats it wherever
 * the write lands in a map or list that the result shares with it. So nothing here may copy more than Go does.
 */
export async function composeValues(
  { metadata, spec, unsupported }: HelmRelease,
  find: FindData,
  { inlineValuesWin }: ValuesSettings = {},
): Promise<JsonObject> {
  if (unsupported) throw new InputError(`HelmRelease ${keyOf(metadata)} cannot be read: ${unsupported.reason}`);
  const reads = new Map<string, ReturnType<FindData>>();
  const objects = await Promise.all(
    (spec.valuesFrom ?? []).map(async ({ kind, name }) => once(reads, `${kind}/${name}`, () => find(kind, name))),
  );
  const inline = cloneJson(spec.values ?? {});
  const tally = new YamlTally();
  let values: JsonObject = {};
  for (const [i, reference] of (spec.valuesFrom ?? []).entries()) {
    const { kind, name, targetPath, optional } = reference;
    const key = reference.valuesKey || 'values.yaml';
    const object = `${kind} ${keyOf({ namespace: metadata.namespace, name })}`;
    const stored = own(objects[i]?.data, key);
    if (stored === undefined) {
      if (optional) continue;
      throw new InputError(
        objects[i] ? `valuesFrom: ${object} has no key ${key}` : `valuesFrom: ${object} does not exist`,
      );
    }
    const data = Buffer.from(stored, kind === 'Secret' ? 'base64' : 'utf8');
    const file = `valuesFrom: key ${key} of ${object}`;
    if (!targetPath) {
      values = mergeValues(values, parseYamlMap({ file, data, line: 0 }, tally));
      continue;
    }
    if (!inlineValuesWin) values = mergeValues(values, inline);
    try {
      setPath(values, reference, data.toString());
    } catch (error) {
      throw new InputError(`${file} cannot be set at ${targetPath}: ${messageOf(error)}`);
    }
  }
  return mergeValues(values, inline);
}

/** Reads the referenced objects live, and keeps none of them. */
export const findInCluster =
  (client: KubeClient, { metadata }: HelmRelease): FindData =>
  (kind, name) =>
    client.find(resourcePath('v1', kind === 'Secret' ? 'secrets' : 'configmaps', metadata.namespace, name));

export const readValues = (client: KubeClient, release: HelmRelease, settings?: ValuesSettings): Promise<JsonObject> =>
  composeValues(release, findInCluster(client, release), settings);
