import { CEL_RULES, rootSchema } from '../crd/schema.ts';
import type { CrdSpec } from '../crd/types.ts';
import { versionOf } from '../crd/versions.ts';
import { ApiError, isConversionFailure, isRefusal, messageOf } from '../errors.ts';
import { asArray, isObject, type JsonObject } from '../json.ts';

/** Why a migration leaves one object as it is. Unlike the server's message, a `cause` never quotes the object. */
export type Obstacle =
  | { readonly kind: 'lossy-webhook'; readonly paths: readonly string[] }
  | { readonly kind: 'conversion' | 'schema' | 'admission' | 'namespace' | 'conflict'; readonly cause: string };

export const CONFLICT: Obstacle = { kind: 'conflict', cause: 'something else keeps changing them' };

/** The API server's message may quote an object, so it is repeated only for a missing permission or the CRD itself. */
export function describeFailure(error: unknown): string {
  if (!(error instanceof ApiError) || error.status === 403 || error.message.startsWith('CustomResourceDefinition'))
    return messageOf(error);
  const cause = error.message.includes('conversion webhook')
    ? 'the conversion webhook fails'
    : `it answers ${error.status}`;
  return `the API server cannot list or write the objects: ${cause}`;
}

/** Returns the CEL rules on the root of a version. The API server applies them to every write, whatever it changes. */
export function rootRules(spec: CrdSpec, version: string): JsonObject[] {
  const definition = versionOf(spec, version);
  return definition ? asArray(rootSchema(spec, definition)[CEL_RULES]).filter(isObject) : [];
}

function describeRule(message: string, spec: CrdSpec, version: string): string {
  const rules = rootRules(spec, version);
  const isQuoted = (entry: JsonObject): boolean =>
    [entry.rule, entry.message].some((text) => typeof text === 'string' && message.includes(text.trim()));
  const { rule } = rules.find(isQuoted) ?? rules.find((entry) => entry.messageExpression !== undefined) ?? {};
  return typeof rule === 'string' ? `the rule ${JSON.stringify(rule.slice(0, 120))}` : 'the schema';
}

/** Reads the failure of a request for one object through `version`. Returns undefined if the object is not at fault. */
export function obstacleIn(error: unknown, spec: CrdSpec, version: string): Obstacle | undefined {
  if (!(error instanceof ApiError)) return undefined;
  const { status, message } = error;
  if (status === 404 && /^namespaces ".*" not found$/.test(message))
    return { kind: 'namespace', cause: 'their namespace no longer exists, and must be created again' };
  if (isConversionFailure(error)) return { kind: 'conversion', cause: 'the conversion webhook fails on them' };
  if (!isRefusal(error) || / cannot (get|patch) resource /.test(message)) return undefined;
  const [, guard, name = ''] = /(webhook|ValidatingAdmissionPolicy) ["']([\w.-]+)["']/.exec(message) ?? [];
  if (guard) return { kind: 'admission', cause: `the ${guard} ${name} does not admit the write` };
  if (status === 422)
    return { kind: 'schema', cause: `${describeRule(message, spec, version)} of ${version} rejects them` };
  return { kind: 'admission', cause: `the API server refuses the write with ${status}` };
}
