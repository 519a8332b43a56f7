import { labelOf, mapOf, textOf, type Inventory, type Reference } from './objects.ts';
import { isEncrypted } from './unknown.ts';

/** What the checkout tells of a ConfigMap or a Secret. */
export interface Data {
  /** As plain text, which may be encrypted. Undefined if the checkout lacks the object. */
  readonly entries?: Readonly<Record<string, string>>;
  /** Why not all of it is known. */
  readonly gap?: string;
}

/** Controllers make a Secret of each of these. */
export const SECRET_MAKERS = [
  ['SealedSecret', 'bitnami.com'],
  ['ExternalSecret', 'external-secrets.io'],
] as const;

/** An `optional` one that nothing in the checkout makes counts as empty. */
export function dataOf(inventory: Inventory, reference: Reference, optional: boolean): Data {
  const object = inventory.find(reference);
  const label = labelOf(reference);
  if (!object) {
    const maker = SECRET_MAKERS.flatMap(([kind, group]) => inventory.ofKind(kind, group)).find(
      ({ namespace, name, spec }) =>
        reference.kind === 'Secret' &&
        namespace === reference.namespace &&
        (textOf(mapOf(spec.target).name) || name) === reference.name,
    );
    if (maker) return { gap: `${label} is made in the cluster, by ${labelOf(maker)}` };
    return optional
      ? { entries: {}, gap: `the optional ${label} is not in the checkout` }
      : { gap: `${label} is not in the checkout` };
  }
  const decode = (text: string): string =>
    object.kind === 'Secret' && !isEncrypted(text) ? Buffer.from(text, 'base64').toString() : text;
  const entries = Object.fromEntries([
    ...Object.entries(mapOf(object.body.data)).map(([key, value]) => [key, decode(textOf(value))] as const),
    ...Object.entries(mapOf(object.body.stringData)).map(([key, value]) => [key, textOf(value)] as const),
  ]);
  return { entries, gap: Object.values(entries).some(isEncrypted) ? `${label} is encrypted` : undefined };
}
