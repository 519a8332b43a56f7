// Reads the two checkouts, which are called OLD and NEW, and reads them again whenever more of them is at hand: a remote
// source that has been fetched, or the Flux objects that a chart has rendered.
import { isAbsolute, join, relative } from 'node:path';
import { InputError, messageOf } from '../../errors.ts';
import { digestOf } from '../../json.ts';
import { readCheckout, type Checkout, type ReadOptions } from '../checkout.ts';
import { KustomizeBuilder } from '../kustomize/build.ts';
import { isCrd, isFluxObject, ObjectIndex, type RepoObject } from '../objects.ts';
import { syncsInFiles } from '../operator/flux-instance.ts';
import { TemplateEvaluator } from '../operator/templates.ts';
import { readProblemOf, type ReadProblem } from '../problems.ts';
import { Remotes } from '../remote/remotes.ts';
import { defaultPath, pathBeforeMove } from '../root.ts';
import { checkSourceFolders, Sources } from '../sources/sources.ts';
import { fromFolder, listCheckout, Tree } from '../sources/tree.ts';
import { changesBetween, WHOLE_CHECKOUT, type Changes } from './changes.ts';
import { ignoredPathsOf } from './merge-base.ts';
import { objectsOfRelease, type Renderings } from './transition.ts';
import type { Remote } from '../remote/addresses.ts';
import type { OwnedObject } from './pruning.ts';

export interface CheckoutSettings extends Pick<ReadOptions, 'sources' | 'variables'> {
  readonly path?: string;
  /** No source of a Kustomization is fetched, from `--offline`. */
  readonly offline?: boolean;
  /** NEW is a working tree, in which Flux will never see what Git ignores. */
  readonly isWorkingTree: boolean;
  readonly helmBinary: string;
  readonly kustomizeBinary: string;
  /** An empty folder, which the caller deletes afterwards. */
  readonly scratch: string;
}

export interface CheckoutPair {
  /** Finds the changes, and fetches the remote sources that they need. No chart is pulled from a Helm repository. */
  readonly changes: () => Promise<Changes>;
  /** Makes `changes` read the unchanged remote sources too. Tells whether any of them had not been tried yet. */
  readonly fetchUnchangedSources: (changes: Changes) => Promise<boolean>;
}

const emptyCheckout = (problems: readonly ReadProblem[], remotes: Remotes): Checkout => ({
  objectIndex: new ObjectIndex(),
  sources: new Sources(new Tree(new Map()), [], remotes),
  problems,
  unreadParts: problems.map((problem) => ({ problem, digest: undefined, needs: { remotes: [], lacksSource: false } })),
  unread: new Set(problems.map(({ subject }) => subject)),
});

/** `renderings` may grow between two calls of `changes`. */
export async function openCheckouts(
  [oldRoot, newRoot]: readonly [string, string],
  settings: CheckoutSettings,
  renderings: Renderings,
): Promise<CheckoutPair> {
  const oldTree = listCheckout(oldRoot);
  const newTree = listCheckout(newRoot, settings.isWorkingTree ? await ignoredPathsOf(newRoot) : undefined);
  const givenPath = settings.path && isAbsolute(settings.path) ? relative(newRoot, settings.path) : settings.path;
  const oldSyncs = syncsInFiles(oldTree);
  const syncs = syncsInFiles(newTree);
  const path = givenPath === undefined ? defaultPath(newTree, syncs) : fromFolder('', givenPath || '.');
  if (!newTree.isFolder(path)) throw new InputError(`--path: in ${newRoot}, ${newTree.missing(path).message}`);
  checkSourceFolders(settings.sources, newTree);
  const remotes = new Remotes(settings.scratch);
  const builder = new KustomizeBuilder(settings.kustomizeBinary, settings.scratch);
  const evaluator = new TemplateEvaluator(settings.helmBinary, settings.scratch);
  // Flux objects in another cluster are for the Flux that runs there.
  const isForFlux = (object: OwnedObject): boolean => isFluxObject(object) && !object.cluster;
  const options = { ...settings, path, syncs, remotes, builder, evaluator };
  const optionsFor = (side: 'before' | 'after'): ReadOptions => ({
    ...options,
    fluxObjectsOf: (release) => objectsOfRelease(release, side, renderings).filter(isForFlux),
  });
  // A change may move the cluster's folder, and its FluxInstance then tells from where.
  const oldPath = pathBeforeMove(path, syncs, oldSyncs) ?? path;
  const readBoth = (): Promise<[Checkout, Checkout]> =>
    Promise.all([
      // OLD may lack the cluster's folder or be unreadable, because a pull request may add the cluster or repair it.
      oldTree.isFolder(oldPath)
        ? readCheckout(oldTree, { ...optionsFor('before'), path: oldPath, syncs: oldSyncs }).catch((error: unknown) =>
            emptyCheckout([readProblemOf(WHOLE_CHECKOUT, error)], remotes),
          )
        : emptyCheckout([], remotes),
      readCheckout(newTree, optionsFor('after')).catch((error: unknown) => {
        const hint = givenPath === undefined ? ". Name the cluster's folder with --path" : '';
        throw new InputError(`${join(newRoot, path)}: ${messageOf(error)}${error instanceof InputError ? hint : ''}`);
      }),
    ]);
  let checkouts = await readBoth();
  const isOfInterest = (object: RepoObject): boolean =>
    isFluxObject(object) || (givenPath === undefined && isCrd(object));
  if (checkouts.every(({ objectIndex, problems }) => problems.length === 0 && !objectIndex.all().some(isOfInterest)))
    throw new InputError(`${join(newRoot, path)} has nothing of Flux's. Name the cluster's folder with --path`);

  const digestOfRendered = (): string =>
    digestOf([...renderings.values()].flatMap(({ before, after = [] }) => [...before, ...after]).filter(isForFlux));
  let readWith = digestOfRendered();
  /** The parts that NEW has broken. This is set before any unchanged source is read, whose faults are not NEW's. */
  let brokenByNew: ReadonlySet<string> | undefined;

  async function fetchAndRead(wanted: readonly Remote[]): Promise<boolean> {
    const hasFetched = !settings.offline && (await remotes.fetch(wanted));
    if (hasFetched) checkouts = await readBoth();
    return hasFetched;
  }

  async function changes(): Promise<Changes> {
    const rendered = digestOfRendered();
    if (rendered !== readWith) checkouts = await readBoth();
    readWith = rendered;
    const found = await changesBetween(checkouts, renderings, options);
    const unchanged = brokenByNew ? found.missingRemotes.map(({ remote }) => remote) : [];
    // What is fetched may name further remotes.
    if (await fetchAndRead([...found.neededRemotes, ...unchanged])) return changes();
    const isExcused = ({ subject }: ReadProblem): boolean => brokenByNew?.has(subject) === false;
    return { ...found, problems: found.problems.map((each) => (isExcused(each) ? { ...each, isError: false } : each)) };
  }

  function fetchUnchangedSources({ problems, missingRemotes }: Changes): Promise<boolean> {
    brokenByNew ??= new Set(problems.flatMap(({ subject, isError }) => (isError ? subject : [])));
    return fetchAndRead(missingRemotes.map(({ remote }) => remote));
  }
  return { changes, fetchUnchangedSources };
}
