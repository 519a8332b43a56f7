import { asArray, asObject } from '../../json.ts';
import { variableSourcesOf } from '../config-data.ts';
import type { ObjectIndex, RepoObject } from '../objects.ts';
import { isEncrypted } from '../unknown.ts';
import type { Variables } from './substitute.ts';

// Works out the variables of a Kustomization's `spec.postBuild`.

export interface PostBuild {
  /** Undefined if Flux would substitute nothing. */
  readonly variables?: Variables;
  /** Says why some variables are not known. */
  readonly unknownReasons: readonly string[];
  /** A variable has its value from a Secret that is not encrypted, or from `--substitute`. */
  readonly mayHoldSecret: boolean;
}

/** `given` holds the values of `--substitute`, which fill in for variables that the checkout lacks or has encrypted. */
export function postBuildOf(
  kustomization: RepoObject,
  objectIndex: ObjectIndex,
  given: ReadonlyMap<string, string>,
): PostBuild {
  const { postBuild } = kustomization.spec;
  const { substitute, substituteFrom, substituteStrategy } = asObject(postBuild);
  const sources = variableSourcesOf(kustomization, objectIndex);
  const inline = Object.entries(asObject(substitute)).map(
    ([name, value]) => [name, typeof value === 'string' ? value : JSON.stringify(value)] as const,
  );
  const known = new Map([...sources.flatMap(({ entries = {} }) => Object.entries(entries)), ...inline]);
  const lacksSource = sources.some(({ entries }) => !entries);
  const substitutesForCertain = known.size > 0 || substituteStrategy === 'Always';
  // The cluster may have an optional ConfigMap or Secret that the checkout lacks.
  const lacksOptionalSource = sources.some(
    ({ entries, unknownReason }) => unknownReason && entries && Object.keys(entries).length === 0,
  );
  const variables: Variables = (name, hasDefault) => {
    const value = known.get(name);
    if (value !== undefined && !isEncrypted(value)) return value.replaceAll('\n', '');
    if (given.has(name)) return given.get(name);
    if (value !== undefined || lacksSource) return undefined;
    return hasDefault || (substitutesForCertain && !lacksOptionalSource) ? null : undefined;
  };
  const fluxSubstitutes = substitutesForCertain || lacksSource || (given.size > 0 && postBuild !== undefined);
  const secrets = sources.filter((_, index) => asObject(asArray(substituteFrom)[index]).kind === 'Secret');
  return {
    mayHoldSecret: given.size > 0 || !secrets.flatMap(({ entries = {} }) => Object.values(entries)).every(isEncrypted),
    variables: fluxSubstitutes ? variables : undefined,
    unknownReasons: sources.flatMap(({ unknownReason }) =>
      unknownReason ? [`${unknownReason}, so its variables are not known`] : [],
    ),
  };
}
