import { InputError } from '../errors.ts';
import { asArray, asObject, asString, digestOf, sameJson } from '../json.ts';
import { generateArtifact } from './artifacts.ts';
import { MAX_NESTING } from './limits.ts';
import { labelOf, namespacedName, readReference } from './objects.ts';
import type { ObjectIndex, ObjectReference, RepoObject } from './objects.ts';
import { withoutIgnored } from './sourceignore.ts';
import type { Tree } from './tree.ts';
import { UnknowableError } from './unknown.ts';

const BOOTSTRAP_SOURCE: ObjectReference = { kind: 'GitRepository', namespace: 'flux-system', name: 'flux-system' };

/** Normalizes a source's URL, so that the HTTPS and SSH addresses of one repository are equal. */
const normalizedUrl = ({ spec }: RepoObject): string =>
  asString(spec.url)
    .toLowerCase()
    .replace(/^\w+:\/\/([^/@]*@)?([^/:]*)(:\d+)?/, '$2')
    .replace(/(\.git)?\/?$/, '');

/** Tells which of Flux's sources are the checkout, and what files they have. */
export class Sources {
  readonly #checkout: Tree;
  /** The sources that are known to be the checkout, as `NAME` or `NAMESPACE/NAME`. */
  readonly #checkoutNames: Set<string>;
  /** Each tree that was made, or the error from making it, by a digest of its inputs. */
  readonly #trees = new Map<string, Tree | InputError>();
  readonly #inputDigests = new WeakMap<Tree, string>();

  constructor(checkout: Tree, checkoutNames: readonly string[]) {
    this.#checkout = checkout;
    this.#checkoutNames = new Set(checkoutNames);
  }

  /** Records that a source is the checkout, because Flux reads the cluster's own folder through it. */
  markAsCheckout(reference: ObjectReference): void {
    this.#checkoutNames.add(namespacedName(reference));
  }

  /** Returns the files that a GitRepository with this `spec.ignore` would take from the checkout. */
  checkout(ignore = ''): Tree {
    return this.#cached(['checkout', ignore], () => withoutIgnored(this.#checkout, ignore));
  }

  /** Returns a source's files. `ancestors` holds the labels of the artifacts that are being generated from it. */
  treeOf(reference: ObjectReference, objectIndex: ObjectIndex, ancestors: readonly string[] = []): Tree {
    const label = labelOf(reference);
    if (ancestors.includes(label) || ancestors.length > MAX_NESTING)
      throw new InputError(`${label} is made from itself`);
    if (reference.kind === 'ExternalArtifact') {
      const generated = this.#generated(reference, objectIndex, [...ancestors, label]);
      if (generated) return generated;
    }
    const source = objectIndex.find(reference);
    if (this.#isCheckout(reference, source, objectIndex)) return this.checkout(asString(source?.spec.ignore));
    const url = asString(source?.spec.url);
    throw new UnknowableError(
      source ? `${label} is a remote source${url && ` (${url})`}` : `${label} is not in the checkout`,
    );
  }

  #isCheckout(reference: ObjectReference, source: RepoObject | undefined, objectIndex: ObjectIndex): boolean {
    if (this.#checkoutNames.has(reference.name) || this.#checkoutNames.has(namespacedName(reference))) return true;
    if (reference.kind !== 'GitRepository') return false;
    const bootstrap = objectIndex.find(BOOTSTRAP_SOURCE);
    if (!source || !bootstrap) return reference.name === BOOTSTRAP_SOURCE.name;
    return (
      normalizedUrl(source) === normalizedUrl(bootstrap) &&
      sameJson(asObject(source.spec.ref), asObject(bootstrap.spec.ref))
    );
  }

  /** Returns undefined if no ArtifactGenerator in the checkout makes this ExternalArtifact. */
  #generated(
    { namespace, name }: ObjectReference,
    objectIndex: ObjectIndex,
    ancestors: readonly string[],
  ): Tree | undefined {
    for (const generator of objectIndex.ofKind('ArtifactGenerator').filter((other) => other.namespace === namespace)) {
      const artifact = asArray(generator.spec.artifacts)
        .map(asObject)
        .find((candidate) => candidate.name === name);
      if (!artifact) continue;
      const used = asArray(generator.spec.sources)
        .map(asObject)
        .filter(({ alias }) => JSON.stringify(artifact.copy ?? []).includes(`"@${asString(alias)}/`));
      const trees = new Map(
        used.map((source) => [
          asString(source.alias),
          this.treeOf(readReference(generator, source), objectIndex, ancestors),
        ]),
      );
      const sourceOf = (alias: string): Tree => {
        const tree = trees.get(alias);
        if (!tree) throw new InputError(`${labelOf(generator)} has no source with the alias ${alias}`);
        return tree;
      };
      const inputs = [...trees].map(([alias, tree]) => [alias, this.#inputDigests.get(tree)]);
      return this.#cached([artifact, inputs], () => generateArtifact(artifact, sourceOf));
    }
    return undefined;
  }

  #cached(inputs: unknown, make: () => Tree): Tree {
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
    this.#inputDigests.set(tree, key);
    return tree;
  }
}
