import { mebibytes, meter, type Meter } from '../chart/limits.ts';
import { withoutCredentials } from '../chart/pull.ts';
import { InputError, messageOf } from '../errors.ts';
import { asObject, asString, digestOf, type JsonObject } from '../json.ts';
import { parseBuiltObject, type KustomizeBuilder, type BuiltObject } from './build.ts';
import { SECRET_MAKERS } from './config-data.ts';
import { MAX_CHECKOUT_BYTES, MAX_KUSTOMIZATIONS, MAX_NESTING } from './limits.ts';
import {
  ObjectIndex,
  isFluxKind,
  labelOf,
  misspeltKindOf,
  readReference,
  repoObject,
  type RepoObject,
} from './objects.ts';
import { postBuildOf } from './post-build.ts';
import { Sources } from './sources.ts';
import { Stager, type StagedFolder } from './staging.ts';
import { substitute, type Variables } from './substitute.ts';
import { fromRoot, type Tree } from './tree.ts';
import { UnknowableError, unknownVariablesIn } from './unknown.ts';

// Reads a checkout of a Flux repo into the objects that kustomize-controller would apply, by building the cluster's
// folder and then every Kustomization that turns up.

/** Says why a part of a checkout could not be read or known. */
export interface ReadProblem {
  /** Names the part, as in `Kustomization flux-system/apps`. */
  readonly subject: string;
  readonly message: string;
  /** True if Flux or this machine fails on the part. False if only the cluster or another source has the answer. */
  readonly isError: boolean;
}

/** A cluster as a checkout describes it. */
export interface Checkout {
  readonly objectIndex: ObjectIndex;
  readonly sources: Sources;
  readonly problems: readonly ReadProblem[];
  /** The labels of the Kustomizations that could not be built, and whose objects are therefore missing. */
  readonly unread: ReadonlySet<string>;
  /** A digest of the files of each Kustomization that got as far as a build, by its label. */
  readonly stagedDigests: ReadonlyMap<string, string>;
  /** The URLs that a Kustomization was built without, by its label. */
  readonly remoteBases: ReadonlyMap<string, readonly string[]>;
}

export interface ReadOptions {
  /** The cluster's folder, from `--path`. */
  readonly path: string;
  /** The names of further Flux sources that stand for the checkout itself, from `--source`. */
  readonly sources: readonly string[];
  /** Values for the post-build variables that the checkout does not define, from `--substitute`. */
  readonly variables: ReadonlyMap<string, string>;
  /** No source of a Kustomization is fetched, from `--offline`. */
  readonly offline?: boolean;
  readonly builder: KustomizeBuilder;
}

/** A Kustomization may need a source or variables that a later one applies, so walks repeat until they agree. */
const MAX_WALKS = 10;

const MAX_MESSAGE_LENGTH = 4096;
const SUBSTITUTE_KEY = 'kustomize.toolkit.fluxcd.io/substitute';

export const readProblemOf = (subject: string, error: unknown): ReadProblem => ({
  subject,
  message: withoutCredentials(messageOf(error).slice(0, MAX_MESSAGE_LENGTH)),
  isError: !(error instanceof UnknowableError),
});

/** Does what kustomize-controller does after a build: substitutes variables, and adds the common annotations. */
function afterBuild(
  { text, body, file }: BuiltObject,
  variables: Variables | undefined,
  spec: JsonObject,
): { body: JsonObject; bytes: number } {
  const { labels, annotations } = asObject(body.metadata);
  const isDisabled = [labels, annotations].some((map) => asObject(map)[SUBSTITUTE_KEY] === 'disabled');
  let substituted = text;
  try {
    if (variables && !isDisabled) substituted = substitute(text, variables);
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
  const object = {
    ...(substituted === text ? body : parseBuiltObject(substituted, `${file}, after substitution`).body),
  };
  const metadata = asObject(object.metadata);
  const common = asObject(asObject(spec.commonMetadata).annotations);
  object.metadata = { ...metadata, annotations: { ...asObject(metadata.annotations), ...common } };
  delete object.sops;
  return { body: object, bytes: substituted.length };
}

/** Stages the folder that a Kustomization with this `spec` builds from the files of its source. */
type Stage = (source: Tree, spec: JsonObject) => StagedFolder;

/** Remembers what it has staged, because every walk asks for the same folders again. */
function cachedStaging(): Stage {
  const stagers = new Map<Tree, { stager: Stager; bySpec: Map<string, StagedFolder> }>();
  return (source, spec) => {
    const { stager, bySpec } = stagers.get(source) ?? {
      stager: new Stager(source),
      bySpec: new Map<string, StagedFolder>(),
    };
    stagers.set(source, { stager, bySpec });
    const key = JSON.stringify(spec);
    const staged = bySpec.get(key) ?? stager.stage(fromRoot(asString(spec.path)), spec);
    bySpec.set(key, staged);
    return staged;
  };
}

/** One walk through the Kustomizations. */
class KustomizationWalk implements Checkout {
  readonly objectIndex = new ObjectIndex();
  readonly problems: ReadProblem[] = [];
  readonly unread = new Set<string>();
  readonly stagedDigests = new Map<string, string>();
  readonly remoteBases = new Map<string, readonly string[]>();
  readonly sources: Sources;
  readonly #options: ReadOptions;
  readonly #stage: Stage;
  readonly #known: ObjectIndex;
  readonly #countBytes: Meter = meter(MAX_CHECKOUT_BYTES, `takes the checkout over ${mebibytes(MAX_CHECKOUT_BYTES)}`);

  /** Sources and variables are looked up in `known`, which holds the objects that the previous walk found. */
  constructor(options: ReadOptions, sources: Sources, stage: Stage, known: ObjectIndex) {
    this.#options = options;
    this.sources = sources;
    this.#stage = stage;
    this.#known = known;
  }

  async run(root: RepoObject): Promise<void> {
    const seen = new Set([labelOf(root)]);
    for (let level = [root]; level.length > 0;) {
      const objects = (await Promise.all(level.map((kustomization) => this.#objectsOf(kustomization)))).flat();
      for (const object of objects) this.objectIndex.add(object);
      const children = objects.filter((object) => isFluxKind(object, 'Kustomization') && !seen.has(labelOf(object)));
      level = [...new Map(children.map((child) => [labelOf(child), child])).values()];
      for (const child of level) seen.add(labelOf(child));
      if (seen.size > MAX_KUSTOMIZATIONS) throw new InputError(`it has more than ${MAX_KUSTOMIZATIONS} Kustomizations`);
    }
    this.problems.sort((a, b) => a.subject.localeCompare(b.subject));
  }

  /** Returns the objects that a Kustomization applies. A root without a name stands for the cluster's folder. */
  async #objectsOf(kustomization: RepoObject): Promise<RepoObject[]> {
    const { spec, appliedThrough } = kustomization;
    const { builder } = this.#options;
    const subject = kustomization.name ? labelOf(kustomization) : `the folder ${this.#options.path || '.'}`;
    try {
      builder.checkDeadline();
      const unknown = unknownVariablesIn([spec.path, spec.sourceRef, spec.components, spec.targetNamespace]);
      if (unknown.length > 0) throw new UnknowableError(`what it builds depends on ${unknown.join(', ')}`);
      if (spec.kubeConfig) throw new UnknowableError('it applies to another cluster; compare its folder with --path');
      if (appliedThrough.length > MAX_NESTING)
        throw new InputError(`Kustomizations nest deeper than ${MAX_NESTING} levels`);
      const tree = kustomization.name
        ? this.sources.treeOf(readReference(kustomization, spec.sourceRef), this.#known)
        : this.sources.checkout();
      const staged = this.#stage(tree, spec);
      this.stagedDigests.set(subject, staged.name);
      const built = await builder.build(staged);
      const { variables, unknownReasons } = postBuildOf(kustomization, this.#known, this.#options.variables);
      const remoteBases = staged.remoteBases.map((url) => `${url} is remote, and is not fetched`);
      if (remoteBases.length > 0) this.remoteBases.set(subject, staged.remoteBases);
      for (const reason of [...remoteBases, ...unknownReasons])
        this.problems.push(readProblemOf(subject, new UnknowableError(reason)));
      return built.map((item) => {
        builder.checkDeadline();
        const { body, bytes } = afterBuild(item, variables, spec);
        this.#countBytes(bytes, item.file);
        const object = repoObject(body, item.file, [...appliedThrough, subject]);
        const meant = misspeltKindOf(object);
        if (meant) throw new InputError(`${item.file}: kind ${object.kind} must be spelled ${meant}`);
        return object;
      });
    } catch (error) {
      this.problems.push(readProblemOf(subject, error));
      this.unread.add(subject);
      return [];
    }
  }
}

/** A digest of the objects that Kustomizations look up. Another walk can only find more if this digest has changed. */
const digestOfLookups = (objectIndex: ObjectIndex): string =>
  digestOf([
    ...['ConfigMap', 'Secret', 'GitRepository', 'OCIRepository', 'Bucket', 'ArtifactGenerator'].map((kind) =>
      objectIndex.ofKind(kind).map(({ body }) => body),
    ),
    SECRET_MAKERS.map(([kind, group]) => objectIndex.ofKind(kind, group).length),
  ]);

/** Finds the Kustomization that applies the cluster's own folder, as the one that `flux bootstrap` writes does. */
function findRootKustomization(objects: ObjectIndex, path: string): RepoObject | undefined {
  const kustomizations = objects.ofKind('Kustomization');
  const bootstrapped = kustomizations.filter(({ spec }) => asObject(spec.sourceRef).name === 'flux-system');
  // The root's source may have another name than flux-system. An empty path is no evidence of that, though, because
  // many remote sources are applied from their top folder too.
  const candidates = bootstrapped.length > 0 || path === '' ? bootstrapped : kustomizations;
  return candidates.find(({ spec }) => fromRoot(asString(spec.path)) === path);
}

/** Follows the Kustomizations from a cluster's folder, as kustomize-controller would. */
export async function readCheckout(tree: Tree, options: ReadOptions): Promise<Checkout> {
  const { path } = options;
  const sources = new Sources(tree, options.sources);
  const stage = cachedStaging();

  const clusterFolder = repoObject({ spec: { path } }, path, []);
  let known = new ObjectIndex();
  for (const { body, file } of await options.builder.build(stage(sources.checkout(), clusterFolder.spec)))
    known.add(repoObject(body, file, []));
  // The walk starts from the root Kustomization if there is one, so that its patches and variables apply.
  const root = findRootKustomization(known, path);
  if (root) sources.markAsCheckout(readReference(root, root.spec.sourceRef));

  for (let walks = 1; ; walks++) {
    const walk = new KustomizationWalk(options, sources, stage, known);
    await walk.run(root ?? clusterFolder);
    if (digestOfLookups(walk.objectIndex) === digestOfLookups(known)) return walk;
    if (walks === MAX_WALKS) throw new InputError("its Kustomizations keep changing each other's variables");
    known = walk.objectIndex;
  }
}
