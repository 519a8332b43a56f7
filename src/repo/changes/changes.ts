// Finds the HelmReleases and Kustomizations that differ between OLD and NEW, as far as the two have been read.
import { labelOf } from '../../flux/references.ts';
import { digestOf } from '../../json.ts';
import type { Checkout, ReadOptions } from '../checkout.ts';
import type { RepoObject } from '../objects.ts';
import { faultKeyOf, type ReadProblem } from '../problems.ts';
import { releasesOf, type ReleaseInputs, type RepoRelease } from '../releases/releases.ts';
import type { Remote } from '../remote/addresses.ts';
import { changedUnreadParts, neededRemotes } from './changed-parts.ts';
import { changedKustomizations, type ChangedKustomization } from './kustomization-changes.ts';
import type { Pruning } from './pruning.ts';
import { transitionBetween, type Renderings } from './transition.ts';

/** A release whose CRDs or objects may differ. An added release has no `before`, and a removed one has no `after`. */
export interface ChangedRelease {
  /** The HelmRelease in NEW, or else in OLD. */
  readonly object: RepoObject;
  readonly before?: ReleaseInputs | ReadProblem;
  readonly after?: ReleaseInputs | ReadProblem;
  /**
   * The object whose pruning deletes the HelmRelease, so that Helm uninstalls it. That may be the HelmRelease itself.
   * The release may come back in NEW.
   */
  readonly prunedWith?: RepoObject;
  /** Identifies the release with all that is known of its change. */
  readonly digest: string;
}

export interface Changes {
  readonly before: Checkout;
  readonly after: Checkout;
  readonly pruning: Pruning;
  readonly releases: readonly ChangedRelease[];
  readonly unchanged: readonly RepoRelease[];
  readonly kustomizations: readonly ChangedKustomization[];
  /** What could not be read, apart from the changed releases. A problem is an error only if NEW introduces it. */
  readonly problems: readonly ReadProblem[];
  /** The remotes without which the change cannot be compared. */
  readonly neededRemotes: readonly Remote[];
  /** All remotes that NEW was read without, each with the label of the object that needs it. */
  readonly missingRemotes: readonly { readonly subject: string; readonly remote: Remote }[];
}

export const WHOLE_CHECKOUT = 'the checkout';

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

export async function changesBetween(
  checkouts: readonly [Checkout, Checkout],
  renderings: Renderings,
  options: ReadOptions,
): Promise<Changes> {
  const { before, after, pruning } = await transitionBetween(checkouts, renderings, options);
  const oldReleases = await releasesOf(before);
  const newReleases = await releasesOf(after);
  const releases: ChangedRelease[] = [];
  const unchanged: RepoRelease[] = [];
  const changedSides: RepoRelease[] = [];
  for (const [key, latest] of [...new Map([...oldReleases, ...newReleases])].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const [oldRelease, newRelease] = [oldReleases.get(key), newReleases.get(key)];
    // helm-controller leaves a suspended release installed when its HelmRelease is deleted.
    const mayUninstall = oldRelease && oldRelease.object.spec.suspend !== true;
    const prunedWith = mayUninstall ? pruning.deletionOf(oldRelease.object)?.pruned : undefined;
    if (oldRelease?.digest === newRelease?.digest && !prunedWith) {
      unchanged.push(latest);
      continue;
    }
    const inputs = {
      before: oldRelease?.inputs ?? whyMayBeMissing(before, 'OLD', latest),
      after: newRelease?.inputs ?? whyMayBeMissing(after, 'NEW', latest),
    };
    const sides = [oldRelease?.digest ?? inputs.before, newRelease?.digest ?? inputs.after];
    const digest = digestOf([key, sides, prunedWith && labelOf(prunedWith)]);
    releases.push({ object: latest.object, ...inputs, prunedWith, digest });
    changedSides.push(...[oldRelease, newRelease].filter((side) => side !== undefined));
  }
  const missingRemotes = [
    ...after.unreadParts.map(({ problem, needs }) => ({ subject: problem.subject, needs })),
    ...unchanged.map(({ object, needs }) => ({ subject: labelOf(object), needs })),
  ].flatMap(({ subject, needs }) => needs?.remotes.map((remote) => ({ subject, remote })) ?? []);
  return {
    before,
    after,
    pruning,
    releases,
    unchanged,
    kustomizations: changedKustomizations(before, after, pruning),
    problems: otherProblems(before, after, unchanged),
    neededRemotes: neededRemotes(before, after, changedSides),
    missingRemotes,
  };
}
