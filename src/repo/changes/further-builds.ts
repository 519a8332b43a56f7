// Builds what the walk through a checkout does not reach: the Flux objects that charts render, and NEW's files under the
// Kustomizations of OLD.
import { InputError } from '../../errors.ts';
import { labelOf, readReference } from '../../flux/references.ts';
import { sameJson } from '../../json.ts';
import type { Checkout, ReadOptions } from '../checkout.ts';
import { afterBuild } from '../kustomize/after-build.ts';
import { postBuildOf } from '../kustomize/post-build.ts';
import { MAX_NESTING } from '../limits.ts';
import { isFluxKind, isFluxObject, ObjectIndex, ownerLabelOf, repoObject, type RepoObject } from '../objects.ts';
import { expandResourceSet } from '../operator/resource-set.ts';
import { GapError } from '../sources/tree.ts';
import { UnknowableError } from '../unknown.ts';
import { missingBasesOf, unbuiltPart, unexpandedPart, type BuildAttempt } from '../unread-parts.ts';
import { isOwner, type MiddleStates, type OwnedObject } from './pruning.ts';

export const allCopiesIn = (index: ObjectIndex): RepoObject[] =>
  index.all().flatMap((object) => index.copiesOf(object, object.group));

/** Returns the objects that a Kustomization applies. Its variables, and the Flux that substitutes them, are those of `checkout`. */
async function build(attempt: BuildAttempt, checkout: Checkout, options: ReadOptions): Promise<RepoObject[]> {
  const { kustomization, known, sources } = attempt;
  const { spec, appliedThrough } = kustomization;
  if (spec.kubeConfig) throw new UnknowableError('it applies to another cluster; compare its folder with --path');
  attempt.source = sources.treeOf(readReference(kustomization, spec.sourceRef), known);
  attempt.staged = sources.stager.stage(attempt.source, spec);
  if (attempt.staged.missingFiles.length > 0) throw new GapError(attempt.staged.missingFiles);
  const { variables } = postBuildOf(kustomization, checkout.objectIndex, options.variables);
  const isStrict = checkout.flux?.hasStrictSubstitution ?? true;
  return (await options.builder.build(attempt.staged)).map((item) =>
    repoObject(afterBuild(item, variables, spec, isStrict).body, item.file, [
      ...appliedThrough,
      labelOf(kustomization),
    ]),
  );
}

/** Adds the Flux objects that charts render, and all that those apply in turn. `renderedBy` takes a HelmRelease. */
export async function withRenderedFluxObjects(
  checkout: Checkout,
  renderedBy: (release: RepoObject) => OwnedObject[],
  options: ReadOptions,
): Promise<Checkout> {
  const fluxObjectsOf = (release: RepoObject): RepoObject[] =>
    renderedBy(release).filter((object) => isFluxObject(object) && !object.cluster);
  let objects = checkout.objectIndex.ofKind('HelmRelease').flatMap(fluxObjectsOf);
  if (objects.length === 0) return checkout;

  // A Kustomization whose source was not defined is built again, because a chart may render that source.
  const lacksSource = new Set(
    checkout.unreadParts.flatMap(({ problem, needs }) => (needs.lacksSource ? problem.subject : [])),
  );
  const problems = checkout.problems.filter(({ subject }) => !lacksSource.has(subject));
  const unreadParts = checkout.unreadParts.filter(({ problem }) => !lacksSource.has(problem.subject));
  const unread = checkout.unread.difference(lacksSource);
  const known = new ObjectIndex();
  for (const object of allCopiesIn(checkout.objectIndex)) known.add(object);

  async function appliedBy(owner: RepoObject): Promise<RepoObject[]> {
    const attempt = { kustomization: owner, known, sources: checkout.sources };
    const isResourceSet = isFluxKind(owner, 'ResourceSet');
    try {
      if (owner.appliedThrough.length > MAX_NESTING) throw new InputError(`it nests deeper than ${MAX_NESTING} levels`);
      if (isFluxKind(owner, 'HelmRelease')) return fluxObjectsOf(owner);
      if (isResourceSet) return await expandResourceSet(owner, known, options.evaluator);
      const applied = await build(attempt, { ...checkout, objectIndex: known }, options);
      unreadParts.push(...missingBasesOf(labelOf(owner), attempt));
      return applied;
    } catch (error) {
      const part = isResourceSet ? unexpandedPart(owner, known, error) : unbuiltPart(labelOf(owner), attempt, error);
      unreadParts.push(part);
      problems.push(part.problem);
      unread.add(labelOf(owner));
      return [];
    }
  }

  const retried = known.ofKind('Kustomization').filter((owner) => lacksSource.has(labelOf(owner)));
  while (objects.length > 0) {
    const owners = [...objects.filter((object) => isOwner(object) && !known.find(object)), ...retried.splice(0)];
    for (const object of objects) known.add(object);
    objects = (await Promise.all(owners.map(appliedBy))).flat();
  }
  return { ...checkout, objectIndex: known, problems, unread, unreadParts };
}

/** The characters that the API server takes in the name of a custom resource, or of a Role. */
const VALID_NAME = /^[a-z\d]([a-z\d.:-]*[a-z\d])?$/;

/**
 * A new revision wakes a Kustomization before its parent has applied its new spec, so NEW's files are first built and
 * pruned under OLD's spec. This returns what each changed Kustomization then applies, by its label. A Kustomization
 * that fails in that state prunes nothing, and is left out.
 */
export async function middleStatesOf(
  before: Checkout,
  after: Checkout,
  options: ReadOptions,
): Promise<[label: string, states: MiddleStates][]> {
  const { objectIndex: known, sources } = after;
  const hasChanged = (object: RepoObject): boolean => {
    const successor = known.find(object);
    return !sameJson([object.spec, ownerLabelOf(object)], [successor?.spec, successor && ownerLabelOf(successor)]);
  };
  // A source that the parent edits too has its new revision only after the parent has applied both edits.
  const isEditedWithSource = (kustomization: RepoObject): boolean => {
    const source = known.find(readReference(kustomization, kustomization.spec.sourceRef));
    const oldSource = source && before.objectIndex.find(source);
    if (!source || !known.find(kustomization) || ownerLabelOf(source) !== ownerLabelOf(kustomization)) return false;
    return !sameJson([source.spec.url, source.spec.ref], [oldSource?.spec.url, oldSource?.spec.ref]);
  };
  // The files may rely on a namespace or a variable that only NEW's spec sets.
  const isApplicable = (object: RepoObject): boolean =>
    (object.namespace !== '' && [object.namespace, object.name].every((name) => VALID_NAME.test(name))) ||
    [known, before.objectIndex].some((index) => index.find(object, object.group)?.namespace === object.namespace);

  const changed = before.objectIndex.ofKind('Kustomization').filter((k) => hasChanged(k) && !isEditedWithSource(k));
  const states = changed.map(async (kustomization): Promise<[string, RepoObject[][]]> => {
    const attempt: BuildAttempt = { kustomization, known, sources };
    const label = labelOf(kustomization);
    const objects = await build(attempt, before, options).catch((error: unknown) => {
      if (!(error instanceof InputError) && !after.unread.has(label)) throw error;
    });
    // The objects that the build seems to lack may be in a remote base that was not fetched.
    const lacksNewBase = (attempt.staged?.missingBases ?? []).some(
      ({ gap }) => !before.unreadParts.some(({ problem, base }) => problem.subject === label && base === gap.digest),
    );
    return [label, objects?.every(isApplicable) && !lacksNewBase ? [objects] : []];
  });
  return Promise.all(states);
}
