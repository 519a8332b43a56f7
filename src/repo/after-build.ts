// Does what kustomize-controller does after a build: substitutes variables, and adds `commonMetadata`.
import { InputError, messageOf } from '../errors.ts';
import { asObject, type Json, type JsonObject } from '../json.ts';
import { parseBuiltObject, type BuiltObject } from './build.ts';
import { substitute, type Variables } from './substitute.ts';

const SUBSTITUTE_KEY = 'kustomize.toolkit.fluxcd.io/substitute';

export interface FinishedObject {
  readonly body: JsonObject;
  readonly bytes: number;
  /** The variables that the object uses and nothing sets. They count as empty here, as they did before Flux 2.9. */
  readonly unsetVariables: ReadonlySet<string>;
}

export function withCommonMetadata(body: JsonObject, commonMetadata: Json | undefined): JsonObject {
  const metadata = asObject(body.metadata);
  const common = asObject(commonMetadata);
  const merged = (key: string): JsonObject => ({ [key]: { ...asObject(metadata[key]), ...asObject(common[key]) } });
  return { ...body, metadata: { ...metadata, ...merged('annotations'), ...(common.labels ? merged('labels') : {}) } };
}

/** `spec` is the Kustomization's. */
export function afterBuild(
  { text, body, file }: BuiltObject,
  variables: Variables | undefined,
  spec: JsonObject,
): FinishedObject {
  const { labels, annotations } = asObject(body.metadata);
  const isDisabled = [labels, annotations].some((map) => asObject(map)[SUBSTITUTE_KEY] === 'disabled');
  const unsetVariables = new Set<string>();
  let substituted = text;
  try {
    if (variables && !isDisabled) substituted = substitute(text, variables, (name) => unsetVariables.add(name));
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
  const parsed = substituted === text ? body : parseBuiltObject(substituted, `${file}, after substitution`).body;
  const object = withCommonMetadata(parsed, spec.commonMetadata);
  delete object.sops;
  return { body: object, bytes: substituted.length, unsetVariables };
}
