// Does what kustomize-controller does after a build: substitutes variables, and adds `commonMetadata`.
import { InputError, messageOf } from '../../errors.ts';
import { asObject, type Json, type JsonObject } from '../../json.ts';
import { parseBuiltObject, type BuiltObject } from './build.ts';
import { substitute, type Variables } from './substitute.ts';

const SUBSTITUTE_KEY = 'kustomize.toolkit.fluxcd.io/substitute';

export interface FinishedObject {
  readonly body: JsonObject;
  readonly bytes: number;
  /** A message for each variable that the object uses and nothing sets. The object is read with that value unknown. */
  readonly faults: readonly string[];
}

const describeUnset = (name: string): string =>
  `the variable \${${name}} is not set, which fails the build since Flux 2.9; set it, give it a default, or write $\${${name}} to keep it as text`;

export function withCommonMetadata(body: JsonObject, commonMetadata: Json | undefined): JsonObject {
  const metadata = asObject(body.metadata);
  const common = asObject(commonMetadata);
  const merged = (key: string): JsonObject => ({ [key]: { ...asObject(metadata[key]), ...asObject(common[key]) } });
  return { ...body, metadata: { ...metadata, ...merged('annotations'), ...(common.labels ? merged('labels') : {}) } };
}

/** `spec` is the Kustomization's. `isStrict` is kustomize-controller's feature gate StrictPostBuildSubstitutions. */
export function afterBuild(
  { text, body, file }: BuiltObject,
  variables: Variables | undefined,
  spec: JsonObject,
  isStrict: boolean,
): FinishedObject {
  const { labels, annotations } = asObject(body.metadata);
  const isDisabled = [labels, annotations].some((map) => asObject(map)[SUBSTITUTE_KEY] === 'disabled');
  const unsetVariables = new Set<string>();
  const strictVariables: Variables = (name, hasDefault) => {
    const value = variables?.(name, hasDefault);
    if (value !== null || hasDefault || !isStrict) return value;
    unsetVariables.add(name);
    return undefined;
  };
  let substituted = text;
  try {
    if (variables && !isDisabled) substituted = substitute(text, strictVariables);
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
  const parsed = substituted === text ? body : parseBuiltObject(substituted, `${file}, after substitution`).body;
  const object = withCommonMetadata(parsed, spec.commonMetadata);
  delete object.sops;
  const faults = [...unsetVariables].map((name) => `${file}: ${describeUnset(name)}`);
  return { body: object, bytes: substituted.length, faults };
}
