// The one reader of a HelmRelease, whether it comes from the API server, a file or a kustomize build.
import * as z from 'zod/mini';
import { InputError } from '../errors.ts';
import { asObject, isObject, type Json, type JsonObject } from '../json.ts';
import { sourceRefOf } from './release.ts';
import type { HelmRelease, Unsupported } from './types.ts';

const text = z.optional(z.string());
const flag = z.optional(z.boolean());
const map = z.record(z.string(), z.unknown());
/** kustomize quotes a label or an annotation that is typed as a number or a boolean. */
export const StringMap = z.optional(z.record(z.string(), z.coerce.string()));

const ValuesReference = z.looseObject({
  kind: z.enum(['ConfigMap', 'Secret']),
  name: z.string(),
  valuesKey: text,
  targetPath: text,
  literal: flag,
  optional: flag,
});

/** A patch keeps only these two fields, because a `path` would make kustomize read a file or a URL. */
const Patch = z.object({ patch: text, target: StringMap });
const HelmAction = z.optional(z.looseObject({ crds: text, disableHooks: flag, remediation: z.optional(map) }));

const SourceSpec = z.looseObject({
  chart: text,
  url: text,
  sourceRef: z.optional(z.looseObject({ namespace: text })),
  valuesFiles: z.optional(z.array(z.string())),
});

/** The fields that bear on CRDs. The schema must take whatever Flux's own does, or a sound release would be turned away. */
const Spec = z.looseObject({
  chart: z.optional(z.looseObject({ kind: text, spec: SourceSpec })),
  chartRef: z.optional(z.looseObject({ kind: z.string(), name: z.string(), namespace: text })),
  releaseName: text,
  targetNamespace: text,
  storageNamespace: text,
  serviceAccountName: text,
  install: HelmAction,
  upgrade: HelmAction,
  // The API server takes anything here, and helm-controller ignores what is not a map.
  values: z.optional(
    z.pipe(
      z.unknown(),
      z.transform((values) => (isObject(values) ? values : undefined)),
    ),
  ),
  valuesFrom: z.optional(z.array(ValuesReference)),
  commonMetadata: z.optional(z.looseObject({ labels: StringMap, annotations: StringMap })),
  postRenderers: z.optional(
    z.array(z.looseObject({ kustomize: z.optional(z.looseObject({ patches: z.optional(z.array(Patch)) })) })),
  ),
});

/** A manifest has no uid yet, and may leave its namespace to a kustomization. The API server accepts a missing spec. */
const Release = z.looseObject({
  apiVersion: z._default(z.string(), ''),
  metadata: z.looseObject({
    name: z.string(),
    namespace: z._default(z.string(), ''),
    uid: z._default(z.string(), ''),
    resourceVersion: z._default(z.string(), ''),
    annotations: StringMap,
  }),
  spec: z._default(Spec, {}),
});

const count = z.optional(z.number());
const listOf = (shape: z.core.$ZodShape): z.ZodMiniOptional => z.optional(z.array(z.looseObject(shape)));

/** A release in a cluster has further fields that flux-crds reads. */
const LiveRelease = z.extend(Release, {
  spec: z._default(
    z.extend(Spec, {
      suspend: flag,
      kubeConfig: z.optional(z.looseObject({ secretRef: z.optional(z.looseObject({ name: z.string(), key: text })) })),
      dependsOn: listOf({ name: z.string(), namespace: text, readyExpr: text }),
      driftDetection: z.optional(z.looseObject({ ignore: listOf({ paths: z.array(z.string()), target: StringMap }) })),
    }),
    {},
  ),
  status: z.optional(
    z.looseObject({
      conditions: listOf({ type: z.string(), reason: text, message: text }),
      history: listOf({ name: text, namespace: text, version: count, chartName: text, chartVersion: text }),
      storageNamespace: text,
      lastAttemptedRevision: text,
    }),
  ),
});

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

/** Leaves out each field of `spec` and `status` in which one of the issues lies. */
function withoutFieldsAt(issues: readonly z.core.$ZodIssue[], release: JsonObject): JsonObject {
  const soundFields = (part: 'spec' | 'status'): JsonObject =>
    Object.fromEntries(
      Object.entries(asObject(release[part])).filter(
        ([key]) => !issues.some(({ path }) => path[0] === part && path[1] === key),
      ),
    );
  return { ...release, spec: soundFields('spec'), status: soundFields('status') };
}

/** Lists the texts anywhere in `node` that are the value of a field with this name. */
function textsAt(field: string, node: Json | undefined): string[] {
  if (Array.isArray(node)) return node.flatMap((item) => textsAt(field, item));
  return Object.entries(asObject(node)).flatMap(([key, value]) =>
    key === field && typeof value === 'string' ? [value] : textsAt(field, value),
  );
}

/**
 * Guesses at the source of a release whose form is new to us. helm-controller either names a source that it makes after
 * the release, or takes the name from the spec.
 */
function possibleSources({ metadata }: HelmRelease, sourceFields: JsonObject): string[] {
  const texts = Object.values(sourceFields).filter((value) => typeof value === 'string');
  const names = [`${metadata.namespace}-${metadata.name}`, ...texts, ...textsAt('name', sourceFields)];
  const namespaces = [metadata.namespace, ...textsAt('namespace', sourceFields)];
  return namespaces.flatMap((namespace) => names.map((name) => `${namespace}/${name}`));
}

/**
 * Reads a HelmRelease that the API server has accepted, and never refuses one, since a later Flux may allow what we do
 * not know. Such a field is left out, and `unsupported` names it.
 */
export function parseHelmRelease(object: object): HelmRelease {
  const given = withoutNulls({ ...object, unsupported: null }) as JsonObject;
  const { data, error } = LiveRelease.safeParse(given);
  const release = (data ?? LiveRelease.parse(withoutFieldsAt(error.issues, given))) as HelmRelease;
  const [issue] = error?.issues ?? [];
  const sourceFields = Object.entries(asObject(given.spec)).filter(([key]) => /chart|source/i.test(key));
  if (sourceRefOf(release) || sourceFields.length === 0)
    return issue ? { ...release, unsupported: { reason: describeIssue(issue), possibleSources: [] } } : release;

  const fields = sourceFields.map(([key]) => `spec.${key}`).join(' and ');
  const reason = issue ? describeIssue(issue) : `the kind of source in ${fields} is not known`;
  return {
    ...release,
    unsupported: { reason, possibleSources: possibleSources(release, Object.fromEntries(sourceFields)) },
  };
}

/** Says why a release that has asked for our checks cannot have them. */
export const describeUnsupported = ({ reason }: Unsupported): string =>
  `flux-crds cannot check this HelmRelease (${reason}). Upgrade flux-crds, or remove crds.policy to go on unchecked`;

/** Drops null fields as the API server does, except among the values, where null removes a default. */
export function withoutNulls(node: Json): Json {
  if (Array.isArray(node)) return node.map(withoutNulls);
  if (!isObject(node)) return node;
  const entries = Object.entries(node).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key, key === 'values' ? value : withoutNulls(value)]));
}

/** The slips of someone who types a HelmRelease. Each would otherwise pass for a field that is not set. */
function slipIn(given: JsonObject, { spec }: HelmRelease): string | undefined {
  const fields = Object.keys(Spec.shape);
  for (const key of Object.keys(spec).filter((name) => !fields.includes(name))) {
    const meant = fields.find((field) => field.toLowerCase() === key.trim().toLowerCase());
    if (meant) return `spec.${key} must be spelled ${meant}`;
  }
  for (const [index, reference] of (spec.valuesFrom ?? []).entries()) {
    const unknown = Object.keys(reference).filter((key) => !Object.hasOwn(ValuesReference.shape, key));
    if (unknown.length > 0) return `spec.valuesFrom.${index} has the unknown field ${unknown.join(', ')}`;
  }
  const hasValues = isObject(given.spec) && given.spec.values !== undefined;
  return hasValues && spec.values === undefined ? 'spec.values must be a map' : undefined;
}

/** Reads a HelmRelease that no API server has checked. The result has no status, even if the manifest has one. */
export function parseHelmReleaseManifest(manifest: JsonObject, file: string): HelmRelease {
  const given = withoutNulls(manifest) as JsonObject;
  const subject = `${file}: the HelmRelease`;
  if (given.spec === undefined) throw new InputError(`${subject}'s spec must be a map`);
  const release = parseObject(Release, given, subject) as HelmRelease;
  const slip = slipIn(given, release);
  if (slip) throw new InputError(`${subject}'s ${slip}`);
  const { name, namespace, annotations } = release.metadata;
  const metadata = { name, namespace, annotations, uid: '', resourceVersion: '' };
  return { apiVersion: release.apiVersion, metadata, spec: release.spec };
}
