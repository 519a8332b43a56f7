import { dataOf } from './data.ts';
import { itemsIn, mapOf, textOf, type Inventory, type RepoObject } from './objects.ts';
import type { Variables } from './substitute.ts';
import { isEncrypted } from './unknown.ts';

export interface PostBuild {
  /** Undefined if Flux would substitute nothing. */
  readonly variables?: Variables;
  readonly gaps: readonly string[];
}

/** A Kustomization's variables. Those that the user has `given` fill in for what the checkout lacks. */
export function postBuildOf(
  { namespace, spec }: RepoObject,
  inventory: Inventory,
  given: ReadonlyMap<string, string>,
): PostBuild {
  const { substitute, substituteFrom, substituteStrategy } = mapOf(spec.postBuild);
  const sources = itemsIn(substituteFrom)
    .map(mapOf)
    .map(({ kind, name, optional }) =>
      dataOf(inventory, { kind: textOf(kind), namespace, name: textOf(name) }, optional === true),
    );
  const inline = Object.entries(mapOf(substitute)).map(
    ([name, value]) => [name, typeof value === 'string' ? value : JSON.stringify(value)] as const,
  );
  const known = new Map([...sources.flatMap(({ entries = {} }) => Object.entries(entries)), ...inline]);
  const lacksSource = sources.some(({ entries }) => !entries);
  const variables: Variables = (name) => {
    const value = known.get(name);
    if (value !== undefined && !isEncrypted(value)) return value.replaceAll('\n', '');
    return given.get(name) ?? (value === undefined && !lacksSource ? '' : undefined);
  };
  const applies = known.size + given.size > 0 || lacksSource || substituteStrategy === 'Always';
  return {
    variables: applies ? variables : undefined,
    gaps: sources.flatMap(({ gap }) => (gap ? [`${gap}, so its variables are not known`] : [])),
  };
}
