// A new revision wakes a Kustomization before its parent has applied its new spec, so NEW's files are first built and
// pruned under OLD's spec. This file builds those middle states.
import { InputError } from '../../errors.ts';
import { labelOf, readReference } from '../../flux/references.ts';
import { sameJson } from '../../json.ts';
import { buildKustomization, type Checkout, type ReadOptions } from '../checkout.ts';
import { afterBuild } from '../kustomize/after-build.ts';
import { postBuildOf } from '../kustomize/post-build.ts';
import { ownerLabelOf, repoObject, type RepoObject } from '../objects.ts';
import type { BuildAttempt } from '../unread-parts.ts';
import type { MiddleStates } from './pruning.ts';

/** The variables, and the Flux that substitutes them, are still those of OLD. */
async function build(attempt: BuildAttempt, before: Checkout, options: ReadOptions): Promise<RepoObject[]> {
  const { kustomization } = attempt;
  const { variables } = postBuildOf(kustomization, before.objectIndex, options.variables);
  const isStrict = before.flux?.hasStrictSubstitution ?? true;
  const appliedThrough = [...kustomization.appliedThrough, labelOf(kustomization)];
  return (await buildKustomization(attempt, options.builder)).map((item) =>
    repoObject(afterBuild(item, variables, kustomization.spec, isStrict).body, item.file, appliedThrough),
  );
}

/** The characters that the API server takes in the name of a custom resource, or of a Role. */
const VALID_NAME = /^[a-z\d]([a-z\d.:-]*[a-z\d])?$/;

/** Returns what each changed Kustomization applies in its middle state. One that fails there prunes nothing. */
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
