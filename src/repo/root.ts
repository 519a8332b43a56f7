// Finds where Flux starts to read a checkout: the cluster's folder, and the Kustomization that applies it.
import { posix } from 'node:path';
import { InputError } from '../errors.ts';
import { readReference } from '../flux/references.ts';
import { asObject, asString } from '../json.ts';
import { mentionsFluxKustomization, type ObjectIndex, type RepoObject } from './objects.ts';
import type { Sync } from './operator/flux-instance.ts';
import type { Sources } from './sources/sources.ts';
import { fromRoot, type Tree } from './sources/tree.ts';

function theOnly(folders: readonly string[]): string {
  if (folders.length > 1) throw new InputError(`name one cluster with --path: ${folders.slice(0, 10).join(', ')}`);
  return folders[0] ?? '';
}

const isManifest = (path: string): boolean => /\.ya?ml$/.test(path);

/**
 * Returns the clusters at or below a folder of `clusters/`. A folder without manifests, such as a region's, groups clusters
 * if one of its folders was bootstrapped, or if two of them have Flux Kustomizations in a file of the same name.
 */
function clustersAt(tree: Tree, folder: string): string[] {
  const paths = tree.list(folder);
  if (paths.some(isManifest) || tree.isFolder(`${folder}/flux-system`)) return [folder];
  const children = paths.filter((path) => tree.isFolder(path));
  const hasBootstrapped = [...tree.below(folder).keys()].some((path) => /^([^/]+\/){1,2}flux-system\//.test(path));
  const names = children
    .flatMap((child) => tree.list(child))
    .filter((path) => isManifest(path) && tree.files.has(path) && mentionsFluxKustomization(tree.get(path).read()))
    .map((path) => posix.basename(path));
  const groupsClusters = hasBootstrapped || new Set(names).size < names.length;
  return groupsClusters ? children.flatMap((child) => clustersAt(tree, child)) : [folder];
}

/** Guesses `--path`: the folder that a FluxInstance syncs, or that of the only cluster in `clusters/`, or else the root. */
export function defaultPath(tree: Tree, syncs: readonly Sync[]): string {
  const synced = new Set(syncs.map(({ path }) => path).filter((path) => path !== '' && tree.isFolder(path)));
  const paths = tree.list('clusters');
  const clusters = paths.filter((path) => tree.isFolder(path)).flatMap((folder) => clustersAt(tree, folder));
  // Some of the clusters in `clusters/` may run the Flux Operator, and others not.
  if (synced.size > 0) return theOnly(clusters.some((path) => synced.has(path)) ? clusters : [...synced].sort());
  if (paths.length === 0 || tree.files.has('kustomization.yaml')) return '';
  if (paths.some(isManifest) || tree.isFolder('clusters/flux-system')) return 'clusters';
  return theOnly(clusters);
}

/** Finds the Kustomization that applies the cluster's own folder, as the one that `flux bootstrap` writes does. */
export function findRootKustomization(objects: ObjectIndex, path: string, sources: Sources): RepoObject | undefined {
  const kustomizations = objects.ofKind('Kustomization');
  const bootstrapped = kustomizations.filter(({ spec }) => asObject(spec.sourceRef).name === 'flux-system');
  const folderOf = (kustomization: RepoObject): string | undefined =>
    sources.folderOf(readReference(kustomization, kustomization.spec.sourceRef));
  const appliesPath = (kustomization: RepoObject): boolean =>
    fromRoot(posix.join(folderOf(kustomization) ?? '', fromRoot(asString(kustomization.spec.path)))) === path;
  // The root's source may have another name than flux-system. An empty path is no evidence of that, though, because
  // many remote sources are applied from their top folder too.
  const candidates = bootstrapped.length > 0 || path === '' ? bootstrapped : kustomizations;
  return candidates.find(appliesPath);
}

/** Finds the FluxInstance that syncs the cluster's folder. With `--source`, its path may start in a folder of the checkout. */
export function findRootSync(syncs: readonly Sync[], path: string, sources: Sources): Sync | undefined {
  return syncs.find((sync) => fromRoot(posix.join(sources.folderOf(sync.source) ?? '', sync.path)) === path);
}

/** If exactly one FluxInstance has given up its folder, and one has come to sync `path`, returns the former folder. */
export function pathBeforeMove(path: string, syncs: readonly Sync[], oldSyncs: readonly Sync[]): string | undefined {
  const paths = new Set(syncs.map((sync) => sync.path));
  const oldPaths = new Set(oldSyncs.map((sync) => sync.path));
  const givenUp = [...oldPaths.difference(paths)];
  return paths.has(path) && !oldPaths.has(path) && givenUp.length === 1 ? givenUp[0] : undefined;
}
