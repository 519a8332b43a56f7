import { once } from '../../concurrency.ts';
import { InputError } from '../../errors.ts';
import { locationIn } from '../../flux/chart-address.ts';
import { labelOf, namespacedName, readReference, type ObjectReference } from '../../flux/references.ts';
import { asArray, asObject, asString, digestOf, sameJson, type Json, type JsonObject } from '../../json.ts';
import { Stager } from '../kustomize/staging.ts';
import { MAX_NESTING } from '../limits.ts';
import type { ObjectIndex, RepoObject } from '../objects.ts';
import type { Remote } from '../remote/addresses.ts';
import { refOfGitRepository } from '../remote/git-refs.ts';
import type { Remotes } from '../remote/remotes.ts';
import { UndefinedSourceError, UnknowableError } from '../unknown.ts';
import { generateArtifact, splitAlias } from './artifact-generator.ts';
import { sparselyCheckedOut, withIncluded, type Include } from './git-repository.ts';
import { findArtifact } from './path-pattern.ts';
import { withoutIgnored } from './sourceignore.ts';
import { fromFolder, fromRoot, Tree, treeOfGaps, type Gap } from './tree.ts';

const BOOTSTRAP_SOURCE: ObjectReference = { kind: 'GitRepository', namespace: 'flux-system', name: 'flux-system' };

/** Normalizes a source's URL, so that the HTTPS and SSH addresses of one repository are equal. */
export const normalizedUrl = ({ spec }: RepoObject): string =>
  asString(spec.url)
    .toLowerCase()
    .replace(/^\w+:\/\/([^/@]*@)?([^/:]*)(:\d+)?/, '$2')
    .replace(/(\.git)?\/?$/, '');

/** Reads the values of `--source`, which are `NAME` or `NAME=FOLDER`, into the folder of each name. */
const foldersByName = (flags: readonly string[]): Map<string, string> =>
  new Map(flags.map((flag) => [flag.replace(/=.*/s, ''), fromFolder('', flag.replace(/^[^=]*=?/, '') || '.')]));

export function checkSourceFolders(flags: readonly string[], checkout: Tree): void {
  for (const [name, folder] of foldersByName(flags))
    if (!checkout.isFolder(folder)) throw new InputError(`--source ${name}: ${folder} is not a folder of the checkout`);
}

/** Returns undefined for a kind of source that is never fetched, such as a Bucket. */
function remoteOf({ kind, spec }: RepoObject): Remote | undefined {
  if (kind === 'OCIRepository') return { kind: 'oci', ...locationIn(spec) };
  if (kind !== 'GitRepository') return undefined;
  const hasSubmodules = spec.recurseSubmodules === true;
  return { kind: 'git', url: asString(spec.url), ref: refOfGitRepository(spec.ref), hasSubmodules };
}

/** Returns the files of another source that one is made from. */
type TreeOf = (reference: ObjectReference) => Tree;

/** Tells what files each of Flux's sources has, be it the checkout, a remote or a generated artifact. */
export class Sources {
  readonly stager: Stager;
  readonly #checkout: Tree;
  readonly #remotes: Remotes;
  /** The sources that are known to be the checkout, as `NAME` or `NAMESPACE/NAME`, each with its folder there. */
  readonly #folders: Map<string, string>;
  /** Each tree that was made, or the error from making it, by its inputs. */
  readonly #trees = new Map<string, Tree | InputError>();
  readonly #folderDigests = new Map<string, string>();
  #rootSource = BOOTSTRAP_SOURCE;

  /** `flags` holds the values of `--source`. */
  constructor(checkout: Tree, flags: readonly string[], remotes: Remotes) {
    this.#checkout = checkout;
    this.#folders = foldersByName(flags);
    this.#remotes = remotes;
    this.stager = new Stager(remotes);
  }

  /** Returns the folder of the checkout that a source stands for, if `--source` or the root Kustomization names it. */
  folderOf(reference: ObjectReference): string | undefined {
    return this.#folders.get(namespacedName(reference)) ?? this.#folders.get(reference.name);
  }

  /** Records that a source is the checkout, because Flux reads the cluster's own folder through it. */
  markAsCheckout(reference: ObjectReference): void {
    this.#folders.set(namespacedName(reference), this.folderOf(reference) ?? '');
    if (this.folderOf(reference) === '') this.#rootSource = reference;
  }

  /** Returns the files that a GitRepository without settings would take from the checkout. */
  checkout(): Tree {
    return this.#artifactOf(this.#checkout, {}, []);
  }

  /**
   * A source that nothing defines may be the checkout. This returns a digest of what such a source would then have at
   * `path`, with the bases and components that kustomize would read from other folders.
   */
  digestIfCheckout(path: string, components: Json = []): string {
    return once(this.#folderDigests, JSON.stringify([path, components]), () =>
      digestOf([this.checkout().digestAt(path), this.#stagedName(path, components)]),
    );
  }

  /** Returns undefined if kustomize could not build this folder of the checkout. */
  #stagedName(path: string, components: Json): string | undefined {
    try {
      return this.stager.stage(this.checkout(), { path, components }).name;
    } catch (error) {
      if (error instanceof InputError) return undefined;
      throw error;
    }
  }

  /** Returns a source's files. */
  treeOf(reference: ObjectReference, objectIndex: ObjectIndex): Tree {
    // A source may be made from others, each of which is looked at once, however many ways lead to it.
    const found = new Map<string, Tree>();
    const visit = (source: ObjectReference, ancestors: readonly string[]): Tree => {
      const label = labelOf(source);
      if (ancestors.includes(label) || ancestors.length > MAX_NESTING)
        throw new InputError(`${label} is made from itself`);
      return once(found, label, () => this.#read(source, objectIndex, (other) => visit(other, [...ancestors, label])));
    };
    return visit(reference, []);
  }

  #read(reference: ObjectReference, objectIndex: ObjectIndex, treeOf: TreeOf): Tree {
    const generated = reference.kind === 'ExternalArtifact' && this.#generated(reference, objectIndex, treeOf);
    if (generated) return generated;

    const files = this.#filesOf(reference, objectIndex);
    const spec = objectIndex.find(reference)?.spec ?? {};
    const includes = asArray(spec.include)
      .map(asObject)
      .map(({ repository, fromPath, toPath }): Include => {
        const name = asString(asObject(repository).name);
        const included = { kind: 'GitRepository', namespace: reference.namespace, name };
        const isDefined = objectIndex.find(included) ?? this.#checkoutFolderOf(included, objectIndex) !== undefined;
        const artifact = isDefined ? treeOf(included) : this.#undefinedSource(labelOf(included));
        return { artifact, fromPath: fromRoot(asString(fromPath)), toPath: fromRoot(asString(toPath) || name) };
      });
    return this.#artifactOf(files, spec, includes);
  }

  /** Returns the folder of the checkout, or the remote, that a source makes its artifact of. */
  #filesOf(reference: ObjectReference, objectIndex: ObjectIndex): Tree {
    const folder = this.#checkoutFolderOf(reference, objectIndex);
    if (folder !== undefined) return this.#cached(folder, () => this.#checkout.moved(folder, ''));
    const label = labelOf(reference);
    const source = objectIndex.find(reference);
    if (!source)
      throw new UndefinedSourceError(
        `${label} is not in the checkout. If it is this repo, pass --source ${reference.name}`,
      );
    const remote = remoteOf(source);
    if (!remote) throw new UnknowableError(`${label} is a remote source`);
    return this.#cached({ remote, label }, () => this.#remotes.treeOf(remote, label));
  }

  #artifactOf(files: Tree, spec: JsonObject, includes: readonly Include[]): Tree {
    const ignore = asString(spec.ignore);
    const sparseCheckout = asArray(spec.sparseCheckout);
    const isCopied = asObject(spec.layerSelector).operation === 'copy';
    return this.#cached([files, ignore, sparseCheckout, isCopied, includes], () => {
      const complete = includes.reduce(withIncluded, sparselyCheckedOut(files, sparseCheckout));
      // source-controller serves a layer that it copies as it is.
      return isCopied ? complete : withoutIgnored(complete, ignore);
    });
  }

  /** An included source that nothing defines is a gap, so that the rest of the source that includes it is still read. */
  #undefinedSource(label: string): Tree {
    const gap = { folder: '', digest: label, reason: `${label} is not in the checkout`, isError: false };
    return this.#cached(gap, () => treeOfGaps([gap]));
  }

  /** Returns undefined for a source that is not the checkout. */
  #checkoutFolderOf(reference: ObjectReference, objectIndex: ObjectIndex): string | undefined {
    return this.folderOf(reference) ?? (this.#isBootstrapRepository(reference, objectIndex) ? '' : undefined);
  }

  #isBootstrapRepository(reference: ObjectReference, objectIndex: ObjectIndex): boolean {
    const source = objectIndex.find(reference);
    if (reference.kind !== 'GitRepository') return false;
    const bootstrap = objectIndex.find(BOOTSTRAP_SOURCE) ?? objectIndex.find(this.#rootSource);
    if (!source || !bootstrap) return reference.name === BOOTSTRAP_SOURCE.name;
    return (
      normalizedUrl(source) === normalizedUrl(bootstrap) &&
      sameJson(refOfGitRepository(source.spec.ref), refOfGitRepository(bootstrap.spec.ref))
    );
  }

  /** Returns undefined if no ArtifactGenerator in the checkout makes this ExternalArtifact. */
  #generated({ namespace, name }: ObjectReference, objectIndex: ObjectIndex, treeOf: TreeOf): Tree | undefined {
    const gaps: Gap[] = [];
    for (const generator of objectIndex.ofKind('ArtifactGenerator').filter((other) => other.namespace === namespace)) {
      const sourceOf = (alias: string): Tree => {
        const source = asArray(generator.spec.sources).find((candidate) => asObject(candidate).alias === alias);
        if (!source) throw new InputError(`${labelOf(generator)} has no source with the alias ${alias}`);
        return treeOf(readReference(generator, source));
      };
      const found = findArtifact(generator.spec, name, sourceOf);
      gaps.push(...found.gaps);
      const { artifact } = found;
      if (!artifact) continue;
      const aliases = new Set(asArray(artifact.copy).map((copy) => splitAlias(asString(asObject(copy).from)).alias));
      return this.#cached([artifact, [...aliases].map(sourceOf)], () => generateArtifact(artifact, sourceOf));
    }
    // The folder that a pathPattern would make this artifact from may lie in a gap.
    return gaps.length > 0 ? this.#cached(gaps, () => treeOfGaps(gaps)) : undefined;
  }

  #cached(inputs: unknown, make: () => Tree): Tree {
    const tree = once(this.#trees, JSON.stringify(inputs), () => {
      try {
        return make();
      } catch (error) {
        if (error instanceof InputError) return error;
        throw error;
      }
    });
    if (tree instanceof InputError) throw tree;
    return tree;
  }
}
