import { posix } from 'node:path';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { InputError } from '../errors.ts';
import { asArray, asObject, asString, type JsonObject } from '../json.ts';
import { asYaml } from './copies.ts';
import { MAX_CHECKOUT_FILES, withGlobTimeout } from './limits.ts';
import { goGlob } from './sourceignore.ts';
import { fromRoot, Tree, type TreeFile } from './tree.ts';
import { UnknowableError } from './unknown.ts';

// Builds the ExternalArtifact that an ArtifactGenerator would copy together from its sources.
// This mirrors fluxcd/source-watcher: internal/builder/builder.go.

const WILDCARD = /[*?[\]]/;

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

function mergeValuesFiles(base: TreeFile, top: TreeFile): TreeFile {
  const data = asYaml(mergeValues(parseValuesFile(base.read(), base.file), parseValuesFile(top.read(), top.file)));
  return { file: top.file, read: () => data };
}

/** `artifact` is one item of the generator's `spec.artifacts`. */
export function generateArtifact(artifact: JsonObject, sourceOf: (alias: string) => Tree): Tree {
  const files = new Map<string, TreeFile>();
  const operations = asArray(artifact.copy)
    .map(asObject)
    .map((operation) => {
      const [, alias = '', from = ''] = /^@([^/]*)\/(.*)$/s.exec(asString(operation.from)) ?? [];
      if (operation.strategy === 'Extract') throw new UnknowableError('its ArtifactGenerator unpacks an archive');
      return { operation, from: fromRoot(from), source: sourceOf(alias) };
    });
  withGlobTimeout('ArtifactGenerator', () => {
    for (const { operation, from, source } of operations) {
      const to = fromRoot(asString(operation.to).replace(/^@artifact\//, ''));
      const toIsFolder =
        asString(operation.to).endsWith('/') || [...files.keys()].some((path) => path.startsWith(`${to}/`));
      const globs = asArray(operation.exclude).map(asString).filter(Boolean);
      const isExcluded = goGlob(...globs.flatMap((glob) => [`**/${glob}`, `**/${glob}/**`]));
      for (const [path, target] of selectFiles(source, from, to, toIsFolder).filter(([name]) => !isExcluded(name))) {
        const earlier = operation.strategy === 'Merge' && files.get(target);
        files.set(target, earlier ? mergeValuesFiles(earlier, source.get(path)) : source.get(path));
      }
      if (files.size > MAX_CHECKOUT_FILES)
        throw new InputError(`its artifact has more than ${MAX_CHECKOUT_FILES} files`);
    }
  });
  return new Tree(files);
}
