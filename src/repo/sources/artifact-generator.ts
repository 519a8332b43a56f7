import { posix } from 'node:path';
import picomatch from 'picomatch';
import { goGlob } from '../../chart/helmignore.ts';
import { mergeValues, parseValuesFile } from '../../chart/values.ts';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, digestOf, type JsonObject } from '../../json.ts';
import { asYaml } from '../kustomize/copies.ts';
import { MAX_CHECKOUT_FILES, withGlobTimeout } from '../limits.ts';
import { withoutDefaultIgnored } from './sourceignore.ts';
import { dependingOn, fromRoot, isWithin, Tree, type Gap, type TreeFile } from './tree.ts';

// Builds the ExternalArtifact that an ArtifactGenerator would copy together from its sources.
// This mirrors fluxcd/source-watcher: internal/builder/builder.go.

const WILDCARD = /[*?[\]]/;

/** Splits a reference of the form `@ALIAS/PATH`. */
export function splitAlias(reference: string): { alias: string; path: string } {
  const [, alias = '', path = ''] = /^@([^/]*)\/(.*)$/s.exec(reference) ?? [];
  return { alias, path };
}

/** Returns the part of a glob before the first name that matches `wildcard`. */
export function fixedFolderOf(glob: string, wildcard = WILDCARD): string {
  const names = glob.split('/');
  const first = names.findIndex((name) => wildcard.test(name));
  return first < 0 ? glob : names.slice(0, first).join('/');
}

/**
 * Returns a test for the files that `exclude` keeps from being copied. A pattern is tried on the path in the source and
 * on the path from the folder that `from` selects. Only a pattern without a slash matches a name at any depth.
 */
function exclusionOf(exclude: readonly string[], from: string, source: Tree): (path: string) => boolean {
  const globs = exclude.flatMap((glob) => (glob.includes('/') ? glob : `**/${glob}`));
  const options = { dot: true, noextglob: true, nonegate: true, posix: true };
  const matches = picomatch(
    globs.map((glob) => glob.replace(/[()|]/g, '\\$&')),
    options,
  );
  if (source.files.has(from)) return (path) => matches(path);
  const base = fixedFolderOf(from);
  const isExcluded = (path: string): boolean =>
    path !== base &&
    path !== '.' &&
    (matches(path) || matches(path.slice(base ? base.length + 1 : 0)) || isExcluded(posix.dirname(path)));
  return isExcluded;
}

/** Lists each file that `from` selects, with the path that the file gets in the artifact. */
function selectFiles(source: Tree, from: string, to: string, toIsFolder: boolean): [path: string, target: string][] {
  const below = (folder: string, target: string): [string, string][] =>
    [...source.below(folder).keys()].map((path) => [posix.join(folder, path), posix.join(target, path)]);
  if (!WILDCARD.test(from)) {
    if (source.isFolder(from)) return below(from, posix.join(to, posix.basename(from)));
    if (!source.files.has(from)) throw source.missing(from);
    return [[from, toIsFolder ? posix.join(to, posix.basename(from)) : to]];
  }
  const folder = from.replace(/\/\*\*$/, '');
  if (source.isFolder(folder)) return below(folder, to);
  // Go's Glob reads ** as *, and a folder that matches is copied whole.
  const glob = from.replace(/\*+/g, '*');
  const matches = goGlob(glob, `${glob}/**/*`);
  return [...source.files.keys()].filter((path) => matches(path)).map((path) => [path, posix.join(to, path)]);
}

/** Merges Helm's values files in order, for the strategy `Merge` and for a HelmChart's `valuesFiles`. */
export const mergeValuesFiles = (files: readonly TreeFile[]): Buffer =>
  asYaml(files.map(({ file, read }) => parseValuesFile(read(), file)).reduce(mergeValues));

/** `artifact` is one item of the generator's `spec.artifacts`. */
export function generateArtifact(artifact: JsonObject, sourceOf: (alias: string) => Tree): Tree {
  const files = new Map<string, TreeFile>();
  const gaps: Gap[] = [];
  const operations = asArray(artifact.copy)
    .map(asObject)
    .map((operation) => {
      const { alias, path } = splitAlias(asString(operation.from));
      return { operation, from: fromRoot(path), source: sourceOf(alias) };
    });
  withGlobTimeout('ArtifactGenerator', () => {
    for (const { operation, from, source } of operations) {
      const to = fromRoot(asString(operation.to).replace(/^@artifact\//, ''));
      const toIsFolder =
        asString(operation.to).endsWith('/') || [...files.keys()].some((path) => path.startsWith(`${to}/`));
      const folder = fixedFolderOf(from);
      const missing = source.gapsTouching(folder);
      gaps.push(...missing.map((gap) => ({ ...dependingOn(gap, operation), folder: to })));
      if (operation.strategy === 'Extract') {
        const digest = digestOf([operation, source.digestAt(folder)]);
        gaps.push({ folder: to, digest, reason: 'its ArtifactGenerator unpacks an archive', isError: false });
        continue;
      }
      if (missing.some((gap) => isWithin(folder, gap.folder))) continue;
      const isExcluded = exclusionOf(asArray(operation.exclude).map(asString).filter(Boolean), from, source);
      for (const [path, target] of selectFiles(source, from, to, toIsFolder).filter(([name]) => !isExcluded(name))) {
        const earlier = operation.strategy === 'Merge' && files.get(target);
        const file = source.get(path);
        const merged = earlier && mergeValuesFiles([earlier, file]);
        files.set(target, merged ? { ...file, read: () => merged } : file);
      }
      if (files.size > MAX_CHECKOUT_FILES)
        throw new InputError(`its artifact has more than ${MAX_CHECKOUT_FILES} files`);
    }
  });
  return withoutDefaultIgnored(new Tree(files, new Map(), gaps));
}
