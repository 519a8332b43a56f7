import { labelOf, readReference, type ObjectReference } from '../flux/references.ts';
import { asArray, asObject, asString, type Json, type JsonObject } from '../json.ts';
import type { ObjectIndex, RepoObject } from './objects.ts';
import { isEncrypted } from './unknown.ts';

// Looks up the ConfigMaps and Secrets that `valuesFrom` and `substituteFrom` name.

/** What the checkout shows of a ConfigMap or a Secret. */
export interface ConfigData {
  /** The data without base64. A value may still be encrypted by SOPS. Undefined if the checkout lacks the object. */
  readonly entries?: Readonly<Record<string, string>>;
  /** Says why some or all of the data is not known. */
  readonly unknownReason?: string;
  /** The spec of the SealedSecret or ExternalSecret from which the cluster makes the Secret. */
  readonly makerSpec?: JsonObject;
}

/** For an object of one of these kinds, a controller creates a Secret in the cluster. */
export const SECRET_MAKERS = [
  ['SealedSecret', 'bitnami.com'],
  ['ExternalSecret', 'external-secrets.io'],
] as const;

function findSecretMaker(objectIndex: ObjectIndex, secret: ObjectReference): RepoObject | undefined {
  return SECRET_MAKERS.flatMap(([kind, group]) => objectIndex.ofKind(kind, group)).find(
    ({ namespace, name, spec }) =>
      namespace === secret.namespace && (asString(asObject(spec.target).name) || name) === secret.name,
  );
}

/** Reads the ConfigMaps and Secrets that an object's `valuesFrom` or `substituteFrom` lists. */
export const configDataOf = (referrer: RepoObject, references: Json | undefined, index: ObjectIndex): ConfigData[] =>
  asArray(references)
    .map(asObject)
    .map(({ kind = '', name = '', optional }) =>
      readConfigData(index, readReference(referrer, { kind, name }), optional === true),
    );

/** Reads the ConfigMaps and Secrets from which a Kustomization takes its post-build variables. */
export const variableSourcesOf = (kustomization: RepoObject, index: ObjectIndex): ConfigData[] =>
  configDataOf(kustomization, asObject(kustomization.spec.postBuild).substituteFrom, index);

/** An `optional` ConfigMap or Secret counts as empty if the checkout neither has it nor has an object that makes it. */
export function readConfigData(objectIndex: ObjectIndex, reference: ObjectReference, optional: boolean): ConfigData {
  const object = objectIndex.find(reference);
  const label = labelOf(reference);
  if (!object) {
    const maker = reference.kind === 'Secret' && findSecretMaker(objectIndex, reference);
    if (maker) return { unknownReason: `${label} is made in the cluster, by ${labelOf(maker)}`, makerSpec: maker.spec };
    return optional
      ? { entries: {}, unknownReason: `the optional ${label} is not in the checkout` }
      : { unknownReason: `${label} is not in the checkout` };
  }
  const decode = (text: string): string =>
    object.kind === 'Secret' && !isEncrypted(text) ? Buffer.from(text, 'base64').toString() : text;
  const entries = Object.fromEntries([
    ...Object.entries(asObject(object.body.data)).map(([key, value]) => [key, decode(asString(value))] as const),
    ...Object.entries(asObject(object.body.stringData)).map(([key, value]) => [key, asString(value)] as const),
  ]);
  return { entries, unknownReason: Object.values(entries).some(isEncrypted) ? `${label} is encrypted` : undefined };
}
