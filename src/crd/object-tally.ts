const EXAMPLES = 3;

export interface ObjectCount {
  count: number;
  /** The first few objects, as `namespace/name`. */
  readonly objects: string[];
}

/** Counts objects in groups, and keeps the names of the first few of each group as examples for a message. */
export class ObjectTally<Group extends object> {
  readonly #keyOf: (group: Group) => string;
  readonly #groups = new Map<string, Group & ObjectCount>();

  /** Groups with the same key are one group, which keeps the fields that it was first added with. */
  constructor(keyOf: (group: Group) => string) {
    this.#keyOf = keyOf;
  }

  get groups(): (Group & ObjectCount)[] {
    return [...this.#groups.values()];
  }

  get size(): number {
    return this.#groups.size;
  }

  has(group: Group): boolean {
    return this.#groups.has(this.#keyOf(group));
  }

  add(group: Group, { namespace, name }: { readonly namespace?: string; readonly name: string }): Group & ObjectCount {
    const key = this.#keyOf(group);
    const counted: Group & ObjectCount = this.#groups.get(key) ?? { ...group, count: 0, objects: [] };
    this.#groups.set(key, counted);
    if (counted.count++ < EXAMPLES) counted.objects.push(namespace ? `${namespace}/${name}` : name);
    return counted;
  }
}
