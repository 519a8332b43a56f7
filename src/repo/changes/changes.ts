import { isAbsolute, join, relative } from 'node:path';
import { mapConcurrently } from '../../concurrency.ts';
import { InputError, messageOf } from '../../errors.ts';
import { labelOf } from '../../flux/references.ts';
import { readCheckout, readProblemOf, type Checkout, type ReadOptions, type ReadProblem } from '../checkout.ts';
import { KustomizeBuilder } from '../kustomize/build.ts';
import { isCrd, isFluxObject, ObjectIndex, type RepoObject } from '../objects.ts';
import { syncsInFiles } from '../operator/flux-instance.ts';
import { TemplateEvaluator } from '../operator/templates.ts';
import { releasesOf, type ReleaseInputs, type RepoRelease } from '../releases/releases.ts';
import type { Remote } from '../remote/addresses.ts';
import { Remotes } from '../remote/remotes.ts';
import { defaultPath, pathBeforeMove } from '../root.ts';
import { checkSourceFolders, Sources } from '../sources/sources.ts';
import { fromFolder, listCheckout, Tree } from '../sources/tree.ts';
import { changedUnreadParts, neededRemotes } from './changed-parts.ts';
import { changedKustomizations, type ChangedKustomization } from './kustomization-changes.ts';
import { faultKeyOf } from '../problems.ts';
import { deletedObjects, type DeletedObject } from './deleted-objects.ts';
import { releasesToFollow, type ReleaseToFollow } from './followed-releases.ts';
import { transitionBetween, type Rendering, type Renderings } from './transition.ts';

// Finds the HelmReleases and Kustomizations whose CRDs may differ between two checkouts, which are called OLD and NEW.

/** A release whose CRDs may differ. An added release has no `before`, and a removed one has no `after`. */
export interface ChangedRelease {
  readonly key: string;
  readonly before?: ReleaseInputs | ReadProblem;
  readonly after?: ReleaseInputs | ReadProblem;
  /** The release has `spec.kubeConfig`, so the checkout's objects are for another cluster than its CRDs. */
  readonly targetsOtherCluster: boolean;
  /**
   * The object whose pruning deletes the HelmRelease, so that Helm uninstalls it. That may be the HelmRelease itself.
   * The release may come back in NEW.
   */
  readonly prunedWith?: RepoObject;
}

export interface Changes {
  readonly releases: readonly ChangedRelease[];
  readonly kustomizations: readonly ChangedKustomization[];
  /** The releases that did not change, by `NAMESPACE/NAME`. */
  readonly unchanged: ReadonlyMap<string, RepoRelease>;
  /** The custom resources and PersistentVolumeClaims that Flux or Helm deletes, other than with their CRD. */
  readonly deletedObjects: readonly DeletedObject[];
  /** Why it is not known what Helm deletes of a release, by the release's `NAMESPACE/NAME`. */
  readonly renderFailures: ReadonlyMap<string, string>;
  /** Finds the changes again, with the objects that charts render. This is absent once that has been done. */
  readonly withRenderedObjects?: (render: (release: ReleaseToFollow) => Promise<Rendering>) => Promise<Changes>;
  /** The objects of NEW. */
  readonly objectIndex: ObjectIndex;
  /** The objects of OLD. */
  readonly oldObjectIndex: ObjectIndex;
  /** The labels of the Kustomizations and ResourceSets of NEW of which `objectIndex` lacks some or all objects. */
  readonly unread: readonly string[];
  /** What could not be read, apart from the changed releases. A problem is an error only if NEW introduces it. */
  readonly problems: readonly ReadProblem[];
  /** The remotes that NEW was read without, each with the label of the object that needs it. */
  readonly missingRemotes: readonly { readonly subject: string; readonly remote: Remote }[];
  /** Reads the checkouts again with those remotes. This is absent if they have all been tried, and under `--offline`. */
  readonly withUnchangedSources?: () => Promise<Changes>;
}

const emptyCheckout = (problems: readonly ReadProblem[], remotes: Remotes): Checkout => ({
  objectIndex: new ObjectIndex(),
  sources: new Sources(new Tree(new Map()), [], remotes),
  problems,
  unreadParts: problems.map((problem) => ({ problem, digest: undefined, needs: { remotes: [], lacksSource: false } })),
  unread: new Set(problems.map(({ subject }) => subject)),
});

const WHOLE_CHECKOUT = 'the checkout';

/** A checkout may only seem to lack a release, because a Kustomization that leads to the release could not be read. */
function whyMayBeMissing(checkout: Checkout, side: string, { object }: RepoRelease): ReadProblem | undefined {
  const unread = [WHOLE_CHECKOUT, ...object.appliedThrough].find((subject) => checkout.unread.has(subject));
  return unread
    ? { subject: labelOf(object), message: `${unread} could not be read in ${side}`, isError: false }
    : undefined;
}

/** Collects the problems that belong to no changed release. */
function otherProblems(before: Checkout, after: Checkout, unchanged: readonly RepoRelease[]): ReadProblem[] {
  const oldKeys = new Set(before.problems.map(faultKeyOf));
  const newKeys = new Set(after.problems.map(faultKeyOf));
  // If a change needs a remote that answers with an error, the same error in OLD is no excuse.
  const neededKeys = new Set(
    changedUnreadParts(before, after).flatMap(({ problem, needs }) =>
      needs.remotes.length > 0 ? faultKeyOf(problem) : [],
    ),
  );
  const excusedKeys = oldKeys.difference(neededKeys);
  const ofRelease = ({ object, inputs }: RepoRelease): ReadProblem[] => {
    // An unknown variable is left out here, because the problem of its Kustomization already covers it.
    const messages =
      'subject' in inputs ? [inputs.message] : inputs.unknownValues.filter((reason) => !reason.startsWith('${'));
    return messages.map((message) => ({ subject: labelOf(object), message, isError: false }));
  };
  return [
    ...after.problems.map((problem) => ({
      ...problem,
      isError: problem.isError && !excusedKeys.has(faultKeyOf(problem)),
    })),
    ...before.problems
      .filter((problem) => !newKeys.has(faultKeyOf(problem)))
      .map(({ subject, message }) => ({ subject, message: `in OLD: ${message}`, isError: false })),
    ...unchanged.flatMap(ofRelease),
  ];
}

interface Comparison {
  readonly changes: Changes;
  /** The remotes and the charts that would tell more of the change. */
  readonly needed: readonly Remote[];
  readonly toFollow: readonly ReleaseToFollow[];
}

/** Compares two checkouts as far as they have been read and rendered. */
async function compare(
  checkouts: [Checkout, Checkout],
  renderings: Renderings,
  options: ReadOptions,
): Promise<Comparison> {
  const { before, after, pruning } = await transitionBetween(checkouts, renderings, options);
  const oldReleases = await releasesOf(before);
  const newReleases = await releasesOf(after);

  // helm-controller leaves a suspended release installed when its HelmRelease is deleted.
  const uninstalledWith = (key: string): RepoObject | undefined => {
    const object = oldReleases.get(key)?.object;
    return object && object.spec.suspend !== true ? pruning.deletionOf(object)?.pruned : undefined;
  };
  const unchanged = new Map(
    [...newReleases].filter(([key, { digest }]) => oldReleases.get(key)?.digest === digest && !uninstalledWith(key)),
  );
  const changedKeys = new Set([...oldReleases.keys(), ...newReleases.keys()]).difference(unchanged);
  const releases = [...changedKeys].sort().map((key) => {
    const oldRelease = oldReleases.get(key);
    const newRelease = newReleases.get(key);
    return {
      key,
      before: oldRelease?.inputs ?? (newRelease && whyMayBeMissing(before, 'OLD', newRelease)),
      after: newRelease?.inputs ?? (oldRelease && whyMayBeMissing(after, 'NEW', oldRelease)),
      targetsOtherCluster: Boolean((newRelease ?? oldRelease)?.object.spec.kubeConfig),
      prunedWith: uninstalledWith(key),
    };
  });
  const problems = otherProblems(before, after, [...unchanged.values()]);
  const kustomizations = changedKustomizations(before, after, pruning);
  const unread = [...new Set(after.unreadParts.map(({ problem }) => problem.subject))].sort();
  const changed = [...oldReleases, ...newReleases].flatMap(([key, release]) => (changedKeys.has(key) ? release : []));
  const missingRemotes = [
    ...after.unreadParts.map(({ problem, needs }) => ({ subject: problem.subject, needs })),
    ...unchanged.values().map(({ object, needs }) => ({ subject: labelOf(object), needs })),
  ].flatMap(({ subject, needs }) => needs?.remotes.map((remote) => ({ subject, remote })) ?? []);
  const indexes = { objectIndex: after.objectIndex, oldObjectIndex: before.objectIndex };
  const found = { releases, unchanged, deletedObjects: deletedObjects(pruning) };
  const toFollow = releasesToFollow(found, { before, after }, pruning);
  // An unchanged release that cannot be rendered matters only if it loses its Namespace.
  const failures = toFollow.flatMap(({ key, needsAllObjects }) => {
    const failure = (needsAllObjects || changedKeys.has(key)) && renderings.get(key)?.failure;
    return failure ? [[key, failure] as const] : [];
  });
  return {
    changes: {
      ...found,
      kustomizations,
      ...indexes,
      unread,
      problems,
      missingRemotes,
      renderFailures: new Map(failures),
    },
    needed: neededRemotes(before, after, changed),
    toFollow,
  };
}

interface Settings extends Pick<ReadOptions, 'sources' | 'variables'> {
  readonly path?: string;
  /** No source of a Kustomization is fetched, from `--offline`. */
  readonly offline?: boolean;
  readonly helmBinary: string;
  readonly kustomizeBinary: string;
  /** The files and folders of NEW that Git ignores, and that Flux will therefore never see. */
  readonly ignored?: ReadonlySet<string>;
  /** An empty folder, which the caller deletes afterwards. */
  readonly scratch: string;
}

/** Reads two checkouts with the remote sources that differ between them, and finds the changes. No chart is pulled. */
export async function changesBetween(
  [oldRoot, newRoot]: readonly [string, string],
  settings: Settings,
): Promise<Changes> {
  const oldTree = listCheckout(oldRoot);
  const newTree = listCheckout(newRoot, settings.ignored);
  const givenPath = settings.path && isAbsolute(settings.path) ? relative(newRoot, settings.path) : settings.path;
  const oldSyncs = syncsInFiles(oldTree);
  const syncs = syncsInFiles(newTree);
  const path = givenPath === undefined ? defaultPath(newTree, syncs) : fromFolder('', givenPath || '.');
  if (!newTree.isFolder(path)) throw new InputError(`--path: in ${newRoot}, ${newTree.missing(path).message}`);
  checkSourceFolders(settings.sources, newTree);
  const remotes = new Remotes(settings.scratch);
  const builder = new KustomizeBuilder(settings.kustomizeBinary, settings.scratch);
  const evaluator = new TemplateEvaluator(settings.helmBinary, settings.scratch);
  const options = { ...settings, path, syncs, remotes, builder, evaluator };
  // A change may move the cluster's folder, and its FluxInstance then tells from where.
  const oldPath = pathBeforeMove(path, syncs, oldSyncs) ?? path;
  const readBoth = (): Promise<[Checkout, Checkout]> =>
    Promise.all([
      // OLD may lack the cluster's folder or be unreadable, because a pull request may add the cluster or repair it.
      oldTree.isFolder(oldPath)
        ? readCheckout(oldTree, { ...options, path: oldPath, syncs: oldSyncs }).catch((error: unknown) =>
            emptyCheckout([readProblemOf(WHOLE_CHECKOUT, error)], remotes),
          )
        : emptyCheckout([], remotes),
      readCheckout(newTree, options).catch((error: unknown) => {
        const hint = givenPath === undefined ? ". Name the cluster's folder with --path" : '';
        throw new InputError(`${join(newRoot, path)}: ${messageOf(error)}${error instanceof InputError ? hint : ''}`);
      }),
    ]);
  let checkouts = await readBoth();
  const isOfInterest = (object: RepoObject): boolean =>
    isFluxObject(object) || (givenPath === undefined && isCrd(object));
  if (checkouts.every(({ objectIndex, problems }) => problems.length === 0 && !objectIndex.all().some(isOfInterest)))
    throw new InputError(`${join(newRoot, path)} has nothing of Flux's. Name the cluster's folder with --path`);
  const renderings = new Map<string, Rendering>();

  async function compareWithRemotes(): Promise<Comparison> {
    const comparison = await compare(checkouts, renderings, options);
    if (settings.offline || !(await remotes.fetch(comparison.needed))) return comparison;
    // What has been fetched may name further remotes.
    checkouts = await readBoth();
    return compareWithRemotes();
  }
  let { changes, toFollow } = await compareWithRemotes();

  // What a chart renders may be a further HelmRelease, or may delete a Namespace that further releases are in.
  async function withRenderedObjects(render: (release: ReleaseToFollow) => Promise<Rendering>): Promise<Changes> {
    const asked = new Map<string, boolean>();
    const isPending = ({ key, needsAllObjects }: ReleaseToFollow): boolean =>
      !asked.has(key) || (needsAllObjects && !asked.get(key));
    for (let pending = toFollow; pending.length > 0; pending = toFollow.filter(isPending)) {
      const results = await mapConcurrently(pending, async (release) => {
        const rendering = await render(release);
        asked.set(release.key, release.needsAllObjects);
        renderings.set(release.key, rendering);
        return rendering;
      });
      if (results.some(({ before, after, failure }) => before.length > 0 || after?.length || failure))
        ({ changes, toFollow } = await compareWithRemotes());
    }
    return withWayToUnchangedSources();
  }

  async function withUnchangedSources(): Promise<Changes> {
    let wider = changes;
    while (await remotes.fetch(wider.missingRemotes.map(({ remote }) => remote)))
      wider = (await compare(await readBoth(), renderings, options)).changes;
    // What goes wrong in an unchanged source is not the fault of NEW.
    const broken = new Set(changes.problems.flatMap(({ subject, isError }) => (isError ? subject : [])));
    const problems = wider.problems.map((problem) =>
      broken.has(problem.subject) ? problem : { ...problem, isError: false },
    );
    return { ...wider, problems };
  }

  function withWayToUnchangedSources(): Changes {
    const canFetchMore = !settings.offline && changes.missingRemotes.some(({ remote }) => !remotes.hasTried(remote));
    return canFetchMore ? { ...changes, withUnchangedSources } : changes;
  }
  return { ...withWayToUnchangedSources(), withRenderedObjects };
}
