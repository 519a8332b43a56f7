import { mebibytes, meter, type Meter } from '../chart/limits.ts';
import { withoutCredentials } from '../chart/pull.ts';
import { InputError, messageOf } from '../errors.ts';
import { digestOf, type JsonObject } from '../json.ts';
import { readBuilt, type Builder, type Built } from './build.ts';
import { SECRET_MAKERS } from './data.ts';
import { MAX_CHECKOUT_BYTES, MAX_KUSTOMIZATIONS, MAX_NESTING } from './limits.ts';
import { Inventory, isFlux, labelOf, mapOf, referenceIn, repoObject, textOf, type RepoObject } from './objects.ts';
import { postBuildOf } from './post-build.ts';
import { Sources } from './sources.ts';
import { Stager, type Staged } from './staging.ts';
import { substitute, type Variables } from './substitute.ts';
import { fromRoot, type Tree } from './tree.ts';
import { Unknowable, variablesIn } from './unknown.ts';

/** Something that could not be read or known. */
export interface Gap {
  /** As in `Kustomization flux-system/apps`. */
  readonly subject: string;
  readonly message: string;
  /** Flux or this machine fails on it. Otherwise only the cluster or another source has the answer. */
  readonly fault: boolean;
}

/** A cluster as a checkout describes it. */
export interface Checkout {
  readonly inventory: Inventory;
  readonly sources: Sources;
  readonly gaps: readonly Gap[];
  /** The Kustomizations whose objects are missing. */
  readonly unread: ReadonlySet<string>;
}

export interface Reading {
  /** The cluster's folder. */
  readonly path: string;
  /** Further sources that are the checkout. */
  readonly sources: readonly string[];
  readonly variables: ReadonlyMap<string, string>;
  readonly builder: Builder;
}

/** A Kustomization may need a source or variables that a later one brings, so the checkout is read until it settles. */
const MAX_PASSES = 10;

const LONGEST_MESSAGE = 4096;
const SUBSTITUTE = 'kustomize.toolkit.fluxcd.io/substitute';

export const gapOf = (subject: string, error: unknown): Gap => ({
  subject,
  message: withoutCredentials(messageOf(error).slice(0, LONGEST_MESSAGE)),
  fault: !(error instanceof Unknowable),
});

/** An object after substitution, with the Kustomization's common annotations. */
function finish({ text, body, file }: Built, variables: Variables | undefined, spec: JsonObject): [JsonObject, number] {
  const { labels, annotations } = mapOf(body.metadata);
  const disabled = [labels, annotations].some((marks) => mapOf(marks)[SUBSTITUTE] === 'disabled');
  let final = text;
  try {
    if (variables && !disabled) final = substitute(text, variables);
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
  const object = { ...(final === text ? body : readBuilt(final, `${file}, after substitution`).body) };
  const metadata = mapOf(object.metadata);
  const common = mapOf(mapOf(spec.commonMetadata).annotations);
  object.metadata = { ...metadata, annotations: { ...mapOf(metadata.annotations), ...common } };
  delete object.sops;
  return [object, final.length];
}

/** One walk through the Kustomizations. */
class Pass implements Checkout {
  readonly inventory = new Inventory();
  readonly gaps: Gap[] = [];
  readonly unread = new Set<string>();
  readonly sources: Sources;
  readonly #reading: Reading;
  readonly #stage: (tree: Tree, spec: JsonObject) => Staged;
  readonly #known: Inventory;
  readonly #size: Meter = meter(MAX_CHECKOUT_BYTES, `takes the checkout over ${mebibytes(MAX_CHECKOUT_BYTES)}`);

  /** `known` is what the pass before has found. */
  constructor(reading: Reading, sources: Sources, stage: (tree: Tree, spec: JsonObject) => Staged, known: Inventory) {
    this.#reading = reading;
    this.sources = sources;
    this.#stage = stage;
    this.#known = known;
  }

  async walk(first: RepoObject): Promise<void> {
    const seen = new Set([labelOf(first)]);
    for (let level = [first]; level.length > 0;) {
      const objects = (await Promise.all(level.map((kustomization) => this.#apply(kustomization)))).flat();
      for (const object of objects) this.inventory.add(object);
      const children = objects.filter((object) => isFlux(object, 'Kustomization') && !seen.has(labelOf(object)));
      level = [...new Map(children.map((child) => [labelOf(child), child])).values()];
      for (const child of level) seen.add(labelOf(child));
      if (seen.size > MAX_KUSTOMIZATIONS) throw new InputError(`it has more than ${MAX_KUSTOMIZATIONS} Kustomizations`);
    }
    this.gaps.sort((a, b) => a.subject.localeCompare(b.subject));
  }

  async #apply(kustomization: RepoObject): Promise<RepoObject[]> {
    const { spec, via } = kustomization;
    const { builder } = this.#reading;
    const subject = kustomization.name ? labelOf(kustomization) : `the folder ${this.#reading.path || '.'}`;
    const note = (message: string): unknown => this.gaps.push(gapOf(subject, new Unknowable(message)));
    try {
      builder.checkTime();
      const unknown = variablesIn([spec.path, spec.sourceRef, spec.components, spec.targetNamespace]);
      if (unknown.length > 0) throw new Unknowable(`what it builds depends on ${unknown.join(', ')}`);
      if (spec.kubeConfig) throw new Unknowable('it applies to another cluster; compare its folder with --path');
      if (via.length > MAX_NESTING) throw new InputError(`Kustomizations nest deeper than ${MAX_NESTING} levels`);
      const tree = kustomization.name
        ? this.sources.treeOf(referenceIn(kustomization, spec.sourceRef), this.#known)
        : this.sources.checkout();
      const staged = this.#stage(tree, spec);
      const built = await builder.build(staged);
      const { variables, gaps } = postBuildOf(kustomization, this.#known, this.#reading.variables);
      for (const gap of [...staged.remote.map((url) => `${url} is remote, and is not fetched`), ...gaps]) note(gap);
      return built.map((item) => {
        builder.checkTime();
        const [body, bytes] = finish(item, variables, spec);
        this.#size(bytes, item.file);
        return repoObject(body, item.file, [...via, subject]);
      });
    } catch (error) {
      this.gaps.push(gapOf(subject, error));
      this.unread.add(subject);
      return [];
    }
  }
}

/** What Kustomizations look up in the cluster. */
const lookedUp = (inventory: Inventory): string =>
  digestOf([
    ...['ConfigMap', 'Secret', 'GitRepository', 'OCIRepository', 'Bucket', 'ArtifactGenerator'].map((kind) =>
      inventory.ofKind(kind).map(({ body }) => body),
    ),
    SECRET_MAKERS.map(([kind, group]) => inventory.ofKind(kind, group).length),
  ]);

/** Follows the Kustomizations from a cluster's folder, as kustomize-controller would. */
export async function readCheckout(tree: Tree, reading: Reading): Promise<Checkout> {
  const { path } = reading;
  const sources = new Sources(tree, reading.sources);
  const stagers = new Map<Tree, { stager: Stager; staged: Map<string, Staged> }>();
  const stage = (source: Tree, spec: JsonObject): Staged => {
    const { stager, staged } = stagers.get(source) ?? { stager: new Stager(source), staged: new Map<string, Staged>() };
    stagers.set(source, { stager, staged });
    const key = JSON.stringify(spec);
    const result = staged.get(key) ?? stager.stage(fromRoot(textOf(spec.path)), spec);
    staged.set(key, result);
    return result;
  };

  let first = repoObject({ spec: { path } }, path, []);
  let known = new Inventory();
  for (const { body, file } of await reading.builder.build(stage(sources.checkout(), first.spec)))
    known.add(repoObject(body, file, []));
  // The Kustomization that `flux bootstrap` writes applies its own folder, with its own patches and variables.
  const kustomizations = known.ofKind('Kustomization');
  const bootstrapped = kustomizations.filter(({ spec }) => mapOf(spec.sourceRef).name === 'flux-system');
  // Its source may have another name. But many a remote source is applied from its root too.
  const candidates = bootstrapped.length > 0 || path === '' ? bootstrapped : kustomizations;
  const own = candidates.find(({ spec }) => fromRoot(textOf(spec.path)) === path);
  if (own) {
    first = own;
    sources.adopt(referenceIn(own, own.spec.sourceRef));
  }

  for (let passes = 1; ; passes++) {
    const pass = new Pass(reading, sources, stage, known);
    await pass.walk(first);
    if (lookedUp(pass.inventory) === lookedUp(known)) return pass;
    if (passes === MAX_PASSES) throw new InputError("its Kustomizations keep changing each other's variables");
    known = pass.inventory;
  }
}
