// Gathers all that lies on the way from OLD to NEW: the two checkouts, what their charts render, and the middle states.
import { labelOf, namespacedName } from '../../flux/references.ts';
import { asArray, asObject } from '../../json.ts';
import type { Checkout, ReadOptions } from '../checkout.ts';
import { isFluxObject, type RepoObject } from '../objects.ts';
import { providersOf } from '../operator/inputs.ts';
import { withPartlyRead } from './changed-parts.ts';
import { allCopiesIn, middleStatesOf, withRenderedFluxObjects } from './further-builds.ts';
import { Pruning, type MiddleStates, type OwnedObject } from './pruning.ts';

/** The objects of a release's chart that bear on deletions. A release that was not rendered has none. */
export interface Rendering {
  readonly before: readonly OwnedObject[];
  /** Undefined if NEW has the release, and its objects are not known. */
  readonly after: readonly OwnedObject[] | undefined;
  readonly middleStates: MiddleStates;
  readonly isReinstalled: boolean;
  /** Why some of the objects are not known. */
  readonly failure?: string;
}

/** The renderings so far, by the `NAMESPACE/NAME` of their releases. */
export type Renderings = ReadonlyMap<string, Rendering>;

/**
 * A selector that matches no ResourceSetInputProvider of a checkout may match one in the cluster. But if OLD has shown
 * what it matches and NEW takes that away, the Flux Operator is left without inputs, and prunes all that it has applied.
 */
function withEmptiedResourceSets(after: Checkout, before: Checkout): Checkout {
  const isEmptied = (resourceSet: RepoObject): boolean => {
    const { inputs, inputsFrom } = resourceSet.spec;
    const onlySelects = asArray(inputs).length === 0 && !asArray(inputsFrom).some((entry) => asObject(entry).name);
    if (!onlySelects || before.unread.has(labelOf(resourceSet))) return false;
    const hadProviders = providersOf(before.objectIndex.find(resourceSet) ?? resourceSet, before.objectIndex);
    const mayHideProvider = hadProviders.some(({ appliedThrough }) =>
      appliedThrough.some((label) => after.unread.has(label)),
    );
    return hadProviders.length > 0 && !mayHideProvider && providersOf(resourceSet, after.objectIndex).length === 0;
  };
  const emptied = new Set(after.objectIndex.ofKind('ResourceSet').filter(isEmptied).map(labelOf));
  return {
    ...after,
    problems: after.problems.filter(({ subject }) => !emptied.has(subject)),
    unreadParts: after.unreadParts.filter(({ problem }) => !emptied.has(problem.subject)),
    unread: after.unread.difference(emptied),
  };
}

/** The Flux Operator deletes the root Kustomization once the FluxInstance has no `spec.sync`. */
const dropsSync = (before: Checkout, after: Checkout): boolean =>
  before.objectIndex.ofKind('FluxInstance').some((instance) => {
    const successor = after.objectIndex.find(instance);
    return instance.spec.sync && successor && !successor.spec.sync;
  });

/** Completes both checkouts with the Flux objects that their charts render, and works out what is deleted between them. */
export async function transitionBetween(
  [oldCheckout, newCheckout]: readonly [Checkout, Checkout],
  renderings: Renderings,
  options: ReadOptions,
): Promise<{ before: Checkout; after: Checkout; pruning: Pruning }> {
  const renderedIn =
    (side: 'before' | 'after') =>
    (release: RepoObject): OwnedObject[] => {
      const appliedThrough = [...release.appliedThrough, labelOf(release)];
      return renderings.get(namespacedName(release))?.[side]?.map((object) => ({ ...object, appliedThrough })) ?? [];
    };
  const wholeOld = await withRenderedFluxObjects(oldCheckout, renderedIn('before'), options);
  const wholeNew = withEmptiedResourceSets(
    await withRenderedFluxObjects(newCheckout, renderedIn('after'), options),
    wholeOld,
  );
  const ofReleases = [...renderings].map(([key, rendering]) => ({ label: `HelmRelease ${key}`, ...rendering }));
  const notRendered = new Set(ofReleases.flatMap(({ label, after }) => (after ? [] : label)));
  const before = withPartlyRead(wholeOld, wholeNew);
  const after = withPartlyRead({ ...wholeNew, unread: wholeNew.unread.union(notRendered) }, wholeOld);

  const objectsOf = ({ objectIndex }: Checkout, side: 'before' | 'after'): OwnedObject[] => [
    ...allCopiesIn(objectIndex),
    ...objectIndex
      .ofKind('HelmRelease')
      .flatMap(renderedIn(side))
      .filter((object) => !isFluxObject(object)),
  ];
  const pruning = new Pruning({
    before: objectsOf(before, 'before'),
    after: objectsOf(after, 'after'),
    unread: after.unread,
    middleStates: new Map([
      ...(await middleStatesOf(before, after, options)),
      ...ofReleases.map(({ label, middleStates }) => [label, middleStates] as const),
    ]),
    reinstalled: new Set(ofReleases.flatMap(({ label, isReinstalled }) => (isReinstalled ? label : []))),
    dropsRoot: dropsSync(before, after),
  });
  return { before, after, pruning };
}
