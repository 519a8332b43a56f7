import { existsSync, statSync } from 'node:fs';
import { isAbsolute, join, relative } from 'node:path';
import { InputError, messageOf } from '../errors.ts';
import { gapOf, readCheckout, type Checkout, type Gap, type Reading } from './checkout.ts';
import { Inventory, labelOf } from './objects.ts';
import { releasesOf, type ReleaseInputs, type RepoRelease } from './releases.ts';
import { Sources } from './sources.ts';
import { fromFolder, listCheckout, Tree } from './tree.ts';

/** A release whose CRDs may differ. It lacks a side where it is added or removed. */
export interface ChangedRelease {
  readonly key: string;
  readonly before?: ReleaseInputs | Gap;
  readonly after?: ReleaseInputs | Gap;
  /** It installs into a cluster that the checkout's objects are not for. */
  readonly elsewhere: boolean;
}

export interface Changes {
  readonly releases: readonly ChangedRelease[];
  readonly unchanged: number;
  /** The objects of NEW. */
  readonly inventory: Inventory;
  /** What could not be followed, apart from the changed releases. Only what NEW has broken is a fault. */
  readonly gaps: readonly Gap[];
}

/** The folder of the only cluster that `clusters/` has, or else the root. */
function defaultPath(tree: Tree): string {
  const entries = tree.list('clusters');
  const folders = entries.filter((path) => tree.isFolder(path));
  if (entries.length === 0 || tree.files.has('kustomization.yaml')) return '';
  if (entries.some((path) => /\.ya?ml$/.test(path)) || tree.isFolder('clusters/flux-system')) return 'clusters';
  if (folders.length > 1) throw new InputError(`name one cluster with --path: ${folders.slice(0, 10).join(', ')}`);
  return folders[0] ?? '';
}

const nothing = (gaps: readonly Gap[]): Checkout => ({
  inventory: new Inventory(),
  sources: new Sources(new Tree(new Map()), []),
  gaps,
  unread: new Set(gaps.map(({ subject }) => subject)),
});

const WHOLE = 'the checkout';

/** Why a checkout may lack a release that it really has. */
function hiddenIn(checkout: Checkout, side: string, { object }: RepoRelease): Gap | undefined {
  const unread = [WHOLE, ...object.via].find((subject) => checkout.unread.has(subject));
  return unread
    ? { subject: labelOf(object), message: `${unread} could not be read in ${side}`, fault: false }
    : undefined;
}

function otherGaps(before: Checkout, after: Checkout, unchanged: readonly RepoRelease[]): Gap[] {
  const keyOf = ({ subject, message }: Gap): string => `${subject} ${message}`;
  const [old, current] = [new Set(before.gaps.map(keyOf)), new Set(after.gaps.map(keyOf))];
  const ofRelease = ({ object, inputs }: RepoRelease): Gap[] =>
    ('subject' in inputs ? [inputs.message] : inputs.unknownValues.filter((gap) => !gap.startsWith('${'))).map(
      (message) => ({ subject: labelOf(object), message, fault: false }),
    );
  return [
    ...after.gaps.map((gap) => ({ ...gap, fault: gap.fault && !old.has(keyOf(gap)) })),
    ...before.gaps
      .filter((gap) => !current.has(keyOf(gap)))
      .map(({ subject, message }) => ({ subject, message: `in OLD: ${message}`, fault: false })),
    ...unchanged.flatMap(ofRelease),
  ];
}

/** Reads two checkouts, and finds the releases that differ. No chart is fetched. */
export async function changesBetween(
  [oldRoot, newRoot]: readonly [string, string],
  settings: Omit<Reading, 'path'> & { readonly path?: string },
): Promise<Changes> {
  const [oldTree, newTree] = [listCheckout(oldRoot), listCheckout(newRoot)];
  const given = settings.path && isAbsolute(settings.path) ? relative(newRoot, settings.path) : settings.path;
  const path = given === undefined ? defaultPath(newTree) : fromFolder('', given || '.');
  if (!newTree.isFolder(path)) throw new InputError(`--path: in ${newRoot}, ${newTree.missing(path).message}`);
  const reading = { ...settings, path };
  const [before, after] = await Promise.all([
    // A pull request may add the cluster, or repair it.
    oldTree.isFolder(path)
      ? readCheckout(oldTree, reading).catch((error: unknown) => nothing([gapOf(WHOLE, error)]))
      : nothing([]),
    readCheckout(newTree, reading).catch((error: unknown) => {
      const hint = given === undefined ? ". Name the cluster's folder with --path" : '';
      throw new InputError(`${join(newRoot, path)}: ${messageOf(error)}${error instanceof InputError ? hint : ''}`);
    }),
  ]);
  const [old, current] = [await releasesOf(before), await releasesOf(after)];

  const unchanged = [...current].filter(([key, { digest }]) => old.get(key)?.digest === digest);
  const keys = [...new Set([...old.keys(), ...current.keys()]).difference(new Map(unchanged))].sort();
  const releases = keys.map((key) => {
    const [was, is] = [old.get(key), current.get(key)];
    return {
      key,
      before: was?.inputs ?? (is && hiddenIn(before, 'OLD', is)),
      after: is?.inputs ?? (was && hiddenIn(after, 'NEW', was)),
      elsewhere: Boolean(is?.object.spec.kubeConfig),
    };
  });
  const gaps = otherGaps(
    before,
    after,
    unchanged.map(([, release]) => release),
  );
  return { releases, unchanged: unchanged.length, inventory: after.inventory, gaps };
}

/** A folder that is not a chart, or any folder if a cluster's `path` in it is given. */
export const isCheckout = (folder: string, hasPath: boolean): boolean =>
  existsSync(folder) && statSync(folder).isDirectory() && (hasPath || !existsSync(join(folder, 'Chart.yaml')));
