import { mebibytes, meter, type Meter } from '../chart/limits.ts';
import { CutShortError } from '../chart/render/process.ts';
import { InputError } from '../errors.ts';
import { labelOf, readReference } from '../flux/references.ts';
import { digestOf } from '../json.ts';
import { SECRET_MAKERS } from './config-data.ts';
import { installedFluxOf, type InstalledFlux } from './installed-flux.ts';
import { afterBuild } from './kustomize/after-build.ts';
import type { BuiltObject, KustomizeBuilder } from './kustomize/build.ts';
import { postBuildOf } from './kustomize/post-build.ts';
import { MAX_CHECKOUT_BYTES, MAX_KUSTOMIZATIONS, MAX_NESTING } from './limits.ts';
import { isFluxKind, misspeltKindOf, ObjectIndex, repoObject, type RepoObject } from './objects.ts';
import { syncManifests, syncsIn, type Sync } from './operator/flux-instance.ts';
import { expandResourceSet } from './operator/resource-set.ts';
import type { TemplateEvaluator } from './operator/templates.ts';
import { readProblemOf, type ReadProblem } from './problems.ts';
import type { Remotes } from './remote/remotes.ts';
import { findRootKustomization, findRootSync } from './root.ts';
import { Sources } from './sources/sources.ts';
import { GapError, type Tree } from './sources/tree.ts';
import { UnknowableError, unknownVariablesIn } from './unknown.ts';
import { missingBasesOf, unbuiltPart, unexpandedPart, type BuildAttempt, type UnreadPart } from './unread-parts.ts';

// Reads a checkout of a Flux repo into the objects that kustomize-controller would apply, by building the cluster's
// folder and then every Kustomization and ResourceSet that turns up.

/** A cluster as a checkout describes it. */
export interface Checkout {
  readonly objectIndex: ObjectIndex;
  readonly sources: Sources;
  /** The Kustomization that applies the cluster's folder, if the checkout has one that no FluxInstance makes. */
  readonly root?: RepoObject;
  readonly problems: readonly ReadProblem[];
  /** The labels of the Kustomizations, ResourceSets and HelmReleases whose objects are missing, as they could not be read. */
  readonly unread: ReadonlySet<string>;
  /** The parts that could not be built, and the remote bases that others were built without. */
  readonly unreadParts: readonly UnreadPart[];
  /** Undefined if the checkout could not be read. */
  readonly flux?: InstalledFlux;
  /** Post-build substitution may have put a Secret's value into any object. */
  readonly substitutesSecrets?: boolean;
}

export interface ReadOptions {
  /** The cluster's folder, from `--path`. */
  readonly path: string;
  /** Further Flux sources that stand for the checkout or for a folder of it, from `--source`. */
  readonly sources: readonly string[];
  /** Values for the post-build variables that the checkout does not define, from `--substitute`. */
  readonly variables: ReadonlyMap<string, string>;
  /** What the FluxInstances in the checkout's files sync. */
  readonly syncs: readonly Sync[];
  readonly builder: KustomizeBuilder;
  readonly evaluator: TemplateEvaluator;
  readonly remotes: Remotes;
  /** Returns the Flux objects that the chart of a HelmRelease is known to render. */
  readonly fluxObjectsOf?: (release: RepoObject) => RepoObject[];
}

export const allCopiesIn = (index: ObjectIndex): RepoObject[] =>
  index.all().flatMap((object) => index.copiesOf(object, object.group));

/** Runs kustomize for a Kustomization, and notes in `attempt` how far that gets. A nameless one builds the checkout. */
export async function buildKustomization(attempt: BuildAttempt, builder: KustomizeBuilder): Promise<BuiltObject[]> {
  const { kustomization, known, sources } = attempt;
  const { spec } = kustomization;
  const unknown = unknownVariablesIn([spec.path, spec.sourceRef, spec.components, spec.targetNamespace]);
  if (unknown.length > 0) throw new UnknowableError(`what it builds depends on ${unknown.join(', ')}`);
  if (spec.kubeConfig) throw new UnknowableError('it applies to another cluster; compare its folder with --path');
  attempt.source = kustomization.name
    ? sources.treeOf(readReference(kustomization, spec.sourceRef), known)
    : sources.checkout();
  attempt.staged = sources.stager.stage(attempt.source, spec);
  if (attempt.staged.missingFiles.length > 0) throw new GapError(attempt.staged.missingFiles);
  return builder.build(attempt.staged);
}

/** A Kustomization may need a source or variables that a later one applies, so walks repeat until they agree. */
const MAX_WALKS = 10;

const isResourceSet = (object: RepoObject): boolean => isFluxKind(object, 'ResourceSet');

/** One walk through the Kustomizations and ResourceSets, and through the HelmReleases that render Flux objects. */
class KustomizationWalk implements Checkout {
  readonly objectIndex = new ObjectIndex();
  readonly problems: ReadProblem[] = [];
  readonly unread = new Set<string>();
  readonly unreadParts: UnreadPart[] = [];
  readonly sources: Sources;
  readonly flux: InstalledFlux;
  substitutesSecrets = false;
  readonly #options: ReadOptions;
  readonly #known: ObjectIndex;
  readonly #countBytes: Meter = meter(MAX_CHECKOUT_BYTES, `takes the checkout over ${mebibytes(MAX_CHECKOUT_BYTES)}`);

  /** Sources and variables are looked up in `known`, which holds the objects that the previous walk found. */
  constructor(options: ReadOptions, sources: Sources, known: ObjectIndex, flux: InstalledFlux) {
    this.flux = flux;
    this.#options = options;
    this.sources = sources;
    this.#known = known;
  }

  /** `madeByOperator` holds the root and its source, where a FluxInstance makes them. */
  async run(root: RepoObject, madeByOperator: readonly RepoObject[]): Promise<void> {
    for (const object of madeByOperator) this.objectIndex.add(object);
    const seen = new Set([labelOf(root)]);
    for (let level = [root]; level.length > 0;) {
      const objects = (await Promise.all(level.map((parent) => this.#appliedBy(parent)))).flat();
      for (const object of objects) this.objectIndex.add(object);
      const children = objects.filter((object) => this.#appliesOthers(object) && !seen.has(labelOf(object)));
      level = [...new Map(children.map((child) => [labelOf(child), child])).values()];
      for (const child of level) seen.add(labelOf(child));
      if (seen.size > MAX_KUSTOMIZATIONS) throw new InputError(`it has more than ${MAX_KUSTOMIZATIONS} Kustomizations`);
    }
    this.problems.sort((a, b) => a.subject.localeCompare(b.subject));
  }

  #renderedBy(object: RepoObject): RepoObject[] {
    return isFluxKind(object, 'HelmRelease') ? (this.#options.fluxObjectsOf?.(object) ?? []) : [];
  }

  #appliesOthers(object: RepoObject): boolean {
    return isFluxKind(object, 'Kustomization') || isResourceSet(object) || this.#renderedBy(object).length > 0;
  }

  /** Returns the objects that `parent` applies. A nameless root stands for the cluster's folder. */
  async #appliedBy(parent: RepoObject): Promise<RepoObject[]> {
    const subject = parent.name ? labelOf(parent) : `the folder ${this.#options.path || '.'}`;
    const attempt: BuildAttempt = { kustomization: parent, known: this.#known, sources: this.sources };
    try {
      this.#options.builder.checkDeadline();
      if (parent.appliedThrough.length > MAX_NESTING)
        throw new InputError(`${parent.kind}s nest deeper than ${MAX_NESTING} levels`);
      if (parent.kind === 'HelmRelease') return this.#renderedBy(parent);
      if (!isResourceSet(parent)) return await this.#build(subject, attempt);
      const objects = await expandResourceSet(parent, this.#known, this.#options.evaluator);
      return objects.map((object) => this.#checked(object, JSON.stringify(object.body).length));
    } catch (error) {
      const part = isResourceSet(parent)
        ? unexpandedPart(parent, this.#known, error)
        : unbuiltPart(subject, attempt, error);
      this.#addUnreadParts([part]);
      this.unread.add(subject);
      return [];
    }
  }

  async #build(subject: string, attempt: BuildAttempt): Promise<RepoObject[]> {
    const { kustomization } = attempt;
    const { spec, appliedThrough } = kustomization;
    const built = await buildKustomization(attempt, this.#options.builder);
    const { variables, unknownReasons, mayHoldSecret } = postBuildOf(
      kustomization,
      this.#known,
      this.#options.variables,
    );
    this.substitutesSecrets ||= mayHoldSecret;
    this.#addUnreadParts(missingBasesOf(subject, attempt));
    for (const reason of unknownReasons) this.problems.push(readProblemOf(subject, new UnknowableError(reason)));
    return built.map((item) => {
      this.#options.builder.checkDeadline();
      const { body, bytes, faults } = afterBuild(item, variables, spec, this.flux.hasStrictSubstitution);
      this.problems.push(...faults.map((fault) => readProblemOf(subject, fault)));
      return this.#checked(repoObject(body, item.file, [...appliedThrough, subject]), bytes);
    });
  }

  #checked(object: RepoObject, bytes: number): RepoObject {
    this.#countBytes(bytes, object.file);
    const meant = misspeltKindOf(object);
    if (meant) throw new InputError(`${object.file}: kind ${object.kind} must be spelled ${meant}`);
    return object;
  }

  #addUnreadParts(parts: readonly UnreadPart[]): void {
    this.unreadParts.push(...parts);
    this.problems.push(...new Map(parts.map(({ problem }) => [problem.message, problem])).values());
  }
}

const LOOKED_UP_KINDS =
  'ConfigMap Secret GitRepository OCIRepository Bucket ArtifactGenerator ResourceSetInputProvider'.split(' ');

/** A digest of the objects that a walk looks up. Another walk can only find more if this digest has changed. */
const digestOfLookups = (objectIndex: ObjectIndex): string =>
  digestOf([
    ...LOOKED_UP_KINDS.map((kind) => objectIndex.ofKind(kind).map(({ body }) => body)),
    SECRET_MAKERS.map(([kind, group]) => objectIndex.ofKind(kind, group).length),
  ]);

/** Builds the source and the Kustomization that the Flux Operator makes for a FluxInstance. */
async function objectsOfSync(sync: Sync, { stager }: Sources, builder: KustomizeBuilder): Promise<RepoObject[]> {
  const { tree, settings } = syncManifests(sync);
  return (await builder.build(stager.stage(tree, settings))).map(({ body }) => repoObject(body, sync.file, []));
}

/** Follows the Kustomizations from a cluster's folder, as kustomize-controller would. */
export async function readCheckout(tree: Tree, options: ReadOptions): Promise<Checkout> {
  const { path } = options;
  const sources = new Sources(tree, options.sources, options.remotes);
  const clusterFolder = repoObject({ spec: { path } }, path, []);
  let known = new ObjectIndex();
  const staged = sources.stager.stage(sources.checkout(), clusterFolder.spec);
  const built = await options.builder.build(staged).catch((error: unknown) => {
    // The folder may well be sound. The walk meets the same failure, and reports the folder as unread.
    if (error instanceof CutShortError || staged.missingBases.length + staged.missingFiles.length > 0) return [];
    throw error;
  });
  for (const { body, file } of built) known.add(repoObject(body, file, []));
  // The walk starts from the root Kustomization if there is one, so that its patches and variables apply.
  const sync = findRootSync([...syncsIn(known.all()), ...options.syncs], path, sources);
  const madeByOperator = sync ? await objectsOfSync(sync, sources, options.builder) : [];
  for (const object of madeByOperator) known.add(object);
  const bootstrapped = sync ? undefined : findRootKustomization(known, path, sources);
  const root = madeByOperator.find((object) => isFluxKind(object, 'Kustomization')) ?? bootstrapped;
  if (root) sources.markAsCheckout(readReference(root, root.spec.sourceRef));

  for (let walks = 1, emptyWalks = 0; ; walks++) {
    const walk = new KustomizationWalk(options, sources, known, installedFluxOf(known, sync));
    await walk.run(root ?? clusterFolder, madeByOperator);
    const { objectIndex, problems, unread, unreadParts, substitutesSecrets } = walk;
    const flux = installedFluxOf(objectIndex, sync);
    const found = { objectIndex, problems, unread, unreadParts, substitutesSecrets };
    const checkout = { ...found, flux, sources, root: bootstrapped };
    const isAsStrict = flux.hasStrictSubstitution === walk.flux.hasStrictSubstitution;
    if (isAsStrict && digestOfLookups(objectIndex) === digestOfLookups(known)) return checkout;
    // A root that fails on its own source or variables would fail again in every other walk.
    if (objectIndex.all().length === madeByOperator.length && ++emptyWalks === 2) return checkout;
    if (walks === MAX_WALKS) throw new InputError("its Kustomizations keep changing each other's variables");
    known = objectIndex;
  }
}
