// The one reader of a HelmRelease, whether it comes from the API server, a file or a kustomize build.
import * as z from 'zod/mini';
import { InputError } from '../errors.ts';
import { asObject, isObject, type Json, type JsonObject } from '../json.ts';
import { mapOf, parseKnownFields, parseObject, StringMap, withoutNulls } from './parse-object.ts';
import { sourceRefOf } from './release.ts';
import {
  LiveSpec,
  ReleaseStatus,
  SPEC_FIELDS,
  VALUES_REFERENCE_FIELDS,
  type HelmRelease,
  type Unsupported,
} from './types.ts';

const textOrEmpty = z._default(z.string(), '');
/** A manifest has no uid yet, and may leave its namespace to a kustomization. */
const HEAD_FIELDS = {
  apiVersion: textOrEmpty,
  metadata: mapOf({
    name: z.string(),
    namespace: textOrEmpty,
    uid: textOrEmpty,
    resourceVersion: textOrEmpty,
    annotations: StringMap,
  }),
};
const Manifest = mapOf({ ...HEAD_FIELDS, spec: mapOf(SPEC_FIELDS) });
/** The API server accepts a missing spec. */
const LiveRelease = mapOf({ ...HEAD_FIELDS, spec: z._default(LiveSpec, {}), status: z.optional(ReleaseStatus) });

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

/** Says what flux-crds does not know of a release. `spec` is the release's whole spec, and `fault` is the parser's. */
function unsupportedIn(release: HelmRelease, spec: JsonObject, fault: string | undefined): Unsupported | undefined {
  const sourceFields = Object.entries(spec).filter(([field]) => /chart|source/i.test(field));
  const isSourceKnown = sourceRefOf(release) !== undefined || sourceFields.length === 0;
  if (isSourceKnown) return fault === undefined ? undefined : { reason: fault, possibleSources: [] };
  const fields = sourceFields.map(([field]) => `spec.${field}`).join(' and ');
  return {
    reason: fault ?? `the kind of source in ${fields} is not known`,
    possibleSources: possibleSources(release, Object.fromEntries(sourceFields)),
  };
}

/** Reads a HelmRelease that the API server has accepted. A field that we cannot read is left out, and named. */
export function parseHelmRelease(object: object): HelmRelease {
  const { parsed, fault } = parseKnownFields(LiveRelease, object);
  const release = parsed as HelmRelease;
  return { ...release, unsupported: unsupportedIn(release, asObject((object as JsonObject).spec), fault) };
}

/** Says why a release that has asked for our checks cannot have them. */
export const describeUnsupported = ({ reason }: Unsupported): string =>
  `flux-crds cannot check this HelmRelease (${reason}). Upgrade flux-crds, or remove crds.policy to go on unchecked`;

/** The slips of someone who types a HelmRelease. Each would otherwise pass for a field that is not set. */
function slipIn(given: JsonObject, { spec }: HelmRelease): string | undefined {
  const fields = Object.keys(SPEC_FIELDS);
  for (const key of Object.keys(spec).filter((name) => !fields.includes(name))) {
    const meant = fields.find((field) => field.toLowerCase() === key.trim().toLowerCase());
    if (meant) return `spec.${key} must be spelled ${meant}`;
  }
  for (const [index, reference] of (spec.valuesFrom ?? []).entries()) {
    const unknown = Object.keys(reference).filter((key) => !Object.hasOwn(VALUES_REFERENCE_FIELDS, key));
    if (unknown.length > 0) return `spec.valuesFrom.${index} has the unknown field ${unknown.join(', ')}`;
  }
  const hasValues = isObject(given.spec) && given.spec.values !== undefined;
  return hasValues && spec.values === undefined ? 'spec.values must be a map' : undefined;
}

/** Reads a HelmRelease that no API server has checked. The result has no status, even if the manifest has one. */
export function parseHelmReleaseManifest(manifest: JsonObject, file: string): HelmRelease {
  const given = withoutNulls(manifest) as JsonObject;
  const subject = `${file}: the HelmRelease`;
  const release = parseObject(Manifest, given, subject);
  const slip = slipIn(given, release);
  if (slip) throw new InputError(`${subject}'s ${slip}`);
  const { name, namespace, annotations } = release.metadata;
  const metadata = { name, namespace, annotations, uid: '', resourceVersion: '' };
  return { apiVersion: release.apiVersion, metadata, spec: release.spec };
}
