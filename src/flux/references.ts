// Reads the references between Flux's objects, also in manifests that no API server has validated.
import { asObject, asString, type Json } from '../json.ts';

export interface ObjectReference {
  readonly kind: string;
  /** Empty if the object has no namespace. */
  readonly namespace: string;
  readonly name: string;
}

export const namespacedName = ({ namespace, name }: ObjectReference): string => `${namespace || 'default'}/${name}`;

/** Names an object in a message, as in `Secret shop/values`. */
export const labelOf = (reference: ObjectReference): string => `${reference.kind} ${namespacedName(reference)}`;

/** Reads a `sourceRef` or the like. Without a namespace of its own, the reference is to the referrer's namespace. */
export function readReference(referrer: ObjectReference, value: Json | undefined): ObjectReference {
  const { kind, namespace, name } = asObject(value);
  return { kind: asString(kind), namespace: asString(namespace) || referrer.namespace, name: asString(name) };
}

/** Reads a version, a range or a tag, which is a number if it was typed without quotes. */
export const asVersion = (value: Json | undefined): string =>
  typeof value === 'number' ? String(value) : asString(value).trim();
