// Checks an object against a schema, and says which field is at fault. No message quotes the value of a field.
import * as z from 'zod/mini';
import { InputError } from '../errors.ts';
import { asObject, isObject, type Json, type JsonObject } from '../json.ts';

export const text = z.optional(z.string());
export const flag = z.optional(z.boolean());
export const count = z.optional(z.number());
/** A field that is read without a check, because a value of another type does no harm, and must not stop a release. */
export const unchecked = <T = string>(): z.ZodMiniOptional<z.ZodMiniType<T>> => z.optional(z.custom<T>());

type MapOf<Shape extends z.core.$ZodShape> = Readonly<z.infer<z.ZodMiniObject<Shape>>>;
/** A map keeps the fields that its shape does not name, but its type has only the named ones. */
export const mapOf = <Shape extends z.core.$ZodShape>(shape: Shape): z.ZodMiniType<MapOf<Shape>> =>
  z.looseObject(shape);
export const optionalMap = <Shape extends z.core.$ZodShape>(
  shape: Shape,
): z.ZodMiniOptional<z.ZodMiniType<MapOf<Shape>>> => z.optional(mapOf(shape));
export const listOf = <T>(item: z.ZodMiniType<T>): z.ZodMiniOptional<z.ZodMiniType<readonly T[]>> =>
  z.optional(z.array(item));

/** kustomize quotes a label or an annotation that is typed as a number or a boolean. */
export const StringMap = z.optional(z.record(z.string(), z.coerce.string()));

function demandOf(issue: z.core.$ZodIssue): string {
  if (issue.code === 'invalid_value') return `must be ${issue.values.join(' or ')}`;
  if (issue.code !== 'invalid_type') return 'is not valid';
  return `must be a ${issue.expected.replace(/record|object/, 'map').replace('array', 'list')}`;
}

const describeIssue = (issue: z.core.$ZodIssue): string => `${issue.path.join('.')} ${demandOf(issue)}`;

/** Throws an error that names the first field at fault. `subject` is as in `app.yaml: the HelmRelease`. */
export function parseObject<T>(schema: z.ZodMiniType<T>, object: unknown, subject: string): T {
  const { data, error } = schema.safeParse(object);
  const [issue] = error?.issues ?? [];
  if (issue) throw new InputError(`${subject}'s ${describeIssue(issue)}`);
  return data as T;
}

/** Drops null fields as the API server does, except among the values, where null removes a default. */
export function withoutNulls(node: Json): Json {
  if (Array.isArray(node)) return node.map(withoutNulls);
  if (!isObject(node)) return node;
  const entries = Object.entries(node).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key, key === 'values' ? value : withoutNulls(value)]));
}

/**
 * Reads an object that the API server has accepted, and never refuses one, since a later Flux may allow what we do not
 * know. Each field of `spec` and `status` that does not fit is left out, and `fault` names the first. So the schema must
 * make all those fields optional.
 */
export function parseKnownFields(schema: z.ZodMiniType, object: object): { parsed: object; fault?: string } {
  const given = withoutNulls(object as JsonObject) as JsonObject;
  const { data, error } = schema.safeParse(given);
  const issues = error?.issues ?? [];
  if (!issues[0]) return { parsed: data as object };
  const soundFieldsOf = (part: 'spec' | 'status'): JsonObject => {
    const isSound = (field: string): boolean => !issues.some(({ path }) => path[0] === part && path[1] === field);
    return Object.fromEntries(Object.entries(asObject(given[part])).filter(([field]) => isSound(field)));
  };
  const parsed = schema.parse({ ...given, spec: soundFieldsOf('spec'), status: soundFieldsOf('status') }) as object;
  return { parsed, fault: describeIssue(issues[0]) };
}
