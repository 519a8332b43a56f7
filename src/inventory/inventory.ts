// The inventory says who ships each CRD, and who applies objects of its kind. deployers.ts fills one from a cluster, and
// src/diff fills one from each checkout.
import { once } from '../concurrency.ts';

export interface GroupKind {
  readonly group: string;
  readonly kind: string;
}

/** Names a kind as kubectl does, as in `Widget.shop.example.com`. */
export const kindNameOf = ({ group, kind }: GroupKind): string => `${kind}.${group}`;

/** A `Copy` is one shipper's copy of a CRD, and a `Resource` is an object that someone applies. Each names that someone. */
export class Inventory<Copy, Resource extends GroupKind> {
  readonly #copies = new Map<string, Copy[]>();
  readonly #objects = new Map<string, Resource[]>();

  /** `crd` is the CRD's name, or its uid if the inventory spans several clusters. */
  addCopy(crd: string, copy: Copy): void {
    once(this.#copies, crd, () => []).push(copy);
  }

  addObject(object: Resource): void {
    once(this.#objects, kindNameOf(object), () => []).push(object);
  }

  /** The copies of each CRD, in the order in which they were added. */
  get copies(): ReadonlyMap<string, readonly Copy[]> {
    return this.#copies;
  }

  copiesOf(crd: string): readonly Copy[] {
    return this.#copies.get(crd) ?? [];
  }

  objectsOf(kind: GroupKind): readonly Resource[] {
    return this.#objects.get(kindNameOf(kind)) ?? [];
  }
}
