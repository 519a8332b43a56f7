// Gathers all that lies on the way from OLD to NEW: the two checkouts, what their charts render, and the middle states.
import { hookEventsIn } from '../../chart/render/hooks.ts';
import { labelOf } from '../../flux/references.ts';
import { asArray, asObject } from '../../json.ts';
import { allCopiesIn, type Checkout, type ReadOptions } from '../checkout.ts';
import { isFluxObject, metadataOf, type RepoObject } from '../objects.ts';
import { providersOf } from '../operator/inputs.ts';
import { withPartlyRead } from './changed-parts.ts';
import { middleStatesOf } from './middle-states.ts';
import { Pruning, type MiddleStates, type OwnedObject } from './pruning.ts';

/** The objects of a release's chart that `diff` follows. A release that was not rendered has none. */
export interface Rendering {
  readonly before: readonly OwnedObject[];
  /** Undefined if NEW has the release, and its objects are not known. */
  readonly after: readonly OwnedObject[] | undefined;
  readonly middleStates: MiddleStates;
  readonly isReinstalled: boolean;
  /** Why some of the objects are not known. */
  readonly failure?: string;
  /** The objects depend on an API in `.Capabilities` whose CRD is in nothing that has been read. */
  readonly lacksApi?: boolean;
}

/** The renderings so far, by the labels of their releases. */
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

/** Returns the objects in Helm's manifest of a release, which has no hooks, as far as the release has been rendered. */
export function objectsOfRelease(release: RepoObject, side: 'before' | 'after', renderings: Renderings): OwnedObject[] {
  const appliedThrough = [...release.appliedThrough, labelOf(release)];
  return (renderings.get(labelOf(release))?.[side] ?? [])
    .filter((object) => hookEventsIn(metadataOf(object).annotations).length === 0)
    .map((object) => ({ ...object, appliedThrough }));
}

/** Marks what each checkout only seems to lack, and works out what is deleted between them. */
export async function transitionBetween(
  [oldCheckout, newCheckout]: readonly [Checkout, Checkout],
  renderings: Renderings,
  options: ReadOptions,
): Promise<{ before: Checkout; after: Checkout; pruning: Pruning }> {
  const labelsWhere = (holds: (rendering: Rendering) => boolean): Set<string> =>
    new Set([...renderings].flatMap(([label, rendering]) => (holds(rendering) ? label : [])));
  const wholeNew = withEmptiedResourceSets(newCheckout, oldCheckout);
  const unread = wholeNew.unread.union(labelsWhere((rendering) => !rendering.after));
  const before = withPartlyRead(oldCheckout, wholeNew);
  const after = withPartlyRead({ ...wholeNew, unread }, oldCheckout);

  // The Flux objects that charts render are in the checkout's index already.
  const objectsOf = ({ objectIndex }: Checkout, side: 'before' | 'after'): OwnedObject[] => [
    ...allCopiesIn(objectIndex),
    ...objectIndex
      .ofKind('HelmRelease')
      .flatMap((release) => objectsOfRelease(release, side, renderings))
      .filter((object) => !isFluxObject(object)),
  ];
  const pruning = new Pruning({
    before: objectsOf(before, 'before'),
    after: objectsOf(after, 'after'),
    unread: after.unread,
    middleStates: new Map([
      ...(await middleStatesOf(before, after, options)),
      ...[...renderings].map(([label, { middleStates }]) => [label, middleStates] as const),
    ]),
    reinstalled: labelsWhere(({ isReinstalled }) => isReinstalled),
    dropsRoot: dropsSync(before, after),
  });
  return { before, after, pruning };
}
