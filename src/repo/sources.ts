import { InputError } from '../errors.ts';
import { digestOf, sameJson } from '../json.ts';
import { generateArtifact } from './artifacts.ts';
import { MAX_NESTING } from './limits.ts';
import { itemsIn, labelOf, mapOf, nameOf, referenceIn, textOf } from './objects.ts';
import type { Inventory, Reference, RepoObject } from './objects.ts';
import { withoutIgnored } from './sourceignore.ts';
import type { Tree } from './tree.ts';
import { Unknowable } from './unknown.ts';

const BOOTSTRAP: Reference = { kind: 'GitRepository', namespace: 'flux-system', name: 'flux-system' };

/** The same for a repository's HTTPS and SSH addresses. */
const repositoryOf = ({ spec }: RepoObject): string =>
  textOf(spec.url)
    .toLowerCase()
    .replace(/^\w+:\/\/([^/@]*@)?([^/:]*)(:\d+)?/, '$2')
    .replace(/(\.git)?\/?$/, '');

/** Tells which of Flux's sources are the checkout, and what files they have. */
export class Sources {
  readonly #checkout: Tree;
  /** Sources that are known to be the checkout, as `NAME` or `NAMESPACE/NAME`. */
  readonly #own: Set<string>;
  readonly #trees = new Map<string, Tree | InputError>();
  readonly #keys = new WeakMap<Tree, string>();

  constructor(checkout: Tree, own: readonly string[]) {
    this.#checkout = checkout;
    this.#own = new Set(own);
  }

  /** Notes a source through which Flux reads the cluster's own folder. */
  adopt(reference: Reference): void {
    this.#own.add(nameOf(reference));
  }

  /** The checkout as a GitRepository has it. */
  checkout(ignore = ''): Tree {
    return this.#once(['checkout', ignore], () => withoutIgnored(this.#checkout, ignore));
  }

  treeOf(reference: Reference, inventory: Inventory, above: readonly string[] = []): Tree {
    const label = labelOf(reference);
    if (above.includes(label) || above.length > MAX_NESTING) throw new InputError(`${label} is made from itself`);
    if (reference.kind === 'ExternalArtifact') {
      const generated = this.#generated(reference, inventory, [...above, label]);
      if (generated) return generated;
    }
    const source = inventory.find(reference);
    if (this.#isCheckout(reference, source, inventory)) return this.checkout(textOf(source?.spec.ignore));
    const url = textOf(source?.spec.url);
    throw new Unknowable(
      source ? `${label} is a remote source${url && ` (${url})`}` : `${label} is not in the checkout`,
    );
  }

  #isCheckout(reference: Reference, source: RepoObject | undefined, inventory: Inventory): boolean {
    if (this.#own.has(reference.name) || this.#own.has(nameOf(reference))) return true;
    if (reference.kind !== 'GitRepository') return false;
    const bootstrap = inventory.find(BOOTSTRAP);
    if (!source || !bootstrap) return reference.name === BOOTSTRAP.name;
    return (
      repositoryOf(source) === repositoryOf(bootstrap) && sameJson(mapOf(source.spec.ref), mapOf(bootstrap.spec.ref))
    );
  }

  #generated({ namespace, name }: Reference, inventory: Inventory, above: readonly string[]): Tree | undefined {
    for (const generator of inventory.ofKind('ArtifactGenerator').filter((other) => other.namespace === namespace)) {
      const artifact = itemsIn(generator.spec.artifacts)
        .map(mapOf)
        .find((candidate) => candidate.name === name);
      if (!artifact) continue;
      const used = itemsIn(generator.spec.sources)
        .map(mapOf)
        .filter(({ alias }) => JSON.stringify(artifact.copy ?? []).includes(`"@${textOf(alias)}/`));
      const trees = new Map(
        used.map((source) => [textOf(source.alias), this.treeOf(referenceIn(generator, source), inventory, above)]),
      );
      const sourceOf = (alias: string): Tree => {
        const tree = trees.get(alias);
        if (!tree) throw new InputError(`${labelOf(generator)} has no source with the alias ${alias}`);
        return tree;
      };
      const inputs = [...trees].map(([alias, tree]) => [alias, this.#keys.get(tree)]);
      return this.#once([artifact, inputs], () => generateArtifact(artifact, sourceOf));
    }
    return undefined;
  }

  #once(inputs: unknown, make: () => Tree): Tree {
    const key = digestOf(inputs);
    let tree = this.#trees.get(key);
    try {
      tree ??= make();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      tree = error;
    }
    this.#trees.set(key, tree);
    if (tree instanceof InputError) throw tree;
    this.#keys.set(tree, key);
    return tree;
  }
}
