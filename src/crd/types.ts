import * as z from 'zod/mini';
import { InputError } from '../errors.ts';
import type { JsonObject } from '../json.ts';

/** An OpenAPI v3 schema. One from a chart has not been validated, so every keyword is read defensively. */
export type Schema = JsonObject;

const optionalText = z.nullish(z.string());

const Version = z.looseObject({
  name: z.string(),
  served: z.nullish(z.boolean()),
  storage: z.nullish(z.boolean()),
  schema: z.nullish(z.looseObject({ openAPIV3Schema: z.optional(z.custom<Schema>()) })),
});

const Conversion = z.looseObject({
  strategy: optionalText,
  webhook: z.nullish(
    z.looseObject({
      clientConfig: z.nullish(
        z.looseObject({
          caBundle: optionalText,
          service: z.nullish(
            z.looseObject({ namespace: z.optional(z.string()), name: optionalText, port: z.nullish(z.number()) }),
          ),
        }),
      ),
    }),
  ),
});

const Spec = z.looseObject({
  group: z.string(),
  scope: z.string(),
  names: z.looseObject({ kind: z.string(), plural: z.string(), singular: optionalText, listKind: optionalText }),
  versions: z.array(Version),
  conversion: z.nullish(Conversion),
  preserveUnknownFields: z.nullish(z.boolean()),
});

export type CrdVersion = z.infer<typeof Version>;
export type CrdConversion = z.infer<typeof Conversion>;
export type CrdSpec = z.infer<typeof Spec>;

/** Checks the little that must hold before a spec can be compared. The API server checks the rest. */
export function readSpec(spec: unknown, where: string): CrdSpec {
  const result = Spec.safeParse(spec);
  if (result.success) return result.data;
  const path = ['spec', ...(result.error.issues[0]?.path ?? [])].map(String).join('.');
  throw new InputError(`${where}: ${path} is missing or has the wrong type`);
}

/** One entry of an object's managedFields. */
export interface FieldOwner {
  readonly manager?: string;
  readonly operation?: string;
  readonly subresource?: string;
  readonly apiVersion?: string;
  readonly time?: string;
  readonly fieldsV1?: JsonObject;
}

export interface Marks {
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
}

export interface CrdMetadata extends Marks {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly generation?: number;
  readonly deletionTimestamp?: string;
  readonly managedFields?: readonly FieldOwner[];
}

export interface LiveCrd {
  readonly metadata: CrdMetadata;
  readonly spec: CrdSpec;
  readonly status?: {
    readonly storedVersions?: readonly string[] | null;
    readonly conditions?: readonly { type: string; status: string; reason?: string; message?: string }[] | null;
  };
}

/** A HelmRelease, and the Helm release that it makes. */
export interface ReleaseId {
  readonly namespace: string;
  readonly name: string;
  readonly helmName: string;
  readonly helmNamespace: string;
}
