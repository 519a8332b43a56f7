import { posix } from 'node:path';
import { mergeValues, parseValuesFile } from '../chart/values.ts';
import { InputError } from '../errors.ts';
import { escapeForYaml, type JsonObject } from '../json.ts';
import { MAX_CHECKOUT_FILES, withGlobs } from './limits.ts';
import { itemsIn, mapOf, textOf } from './objects.ts';
import { goGlob } from './sourceignore.ts';
import { fromRoot, Tree, type TreeFile } from './tree.ts';
import { Unknowable } from './unknown.ts';

// What an ArtifactGenerator copies into an ExternalArtifact (fluxcd/source-watcher: internal/builder/builder.go).

const WILDCARD = /[*?[\]]/;

/** Each file that `from` selects, with its path in the artifact. */
function select(source: Tree, from: string, to: string, isFolder: boolean): [path: string, target: string][] {
  const below = (folder: string, target: string): [string, string][] =>
    [...source.below(folder).keys()].map((path) => [posix.join(folder, path), posix.join(target, path)]);
  if (!WILDCARD.test(from)) {
    if (source.isFolder(from)) return below(from, posix.join(to, posix.basename(from)));
    if (!source.files.has(from)) throw source.missing(from);
    return [[from, isFolder ? posix.join(to, posix.basename(from)) : to]];
  }
  const folder = from.replace(/\/\*\*$/, '');
  if (source.isFolder(folder)) return below(folder, to);
  // Go's Glob reads ** as *, and a folder that matches is copied whole.
  const glob = from.replace(/\*+/g, '*');
  const matches = goGlob(glob, `${glob}/**/*`);
  return [...source.files.keys()].filter((path) => matches(path)).map((path) => [path, posix.join(to, path)]);
}

function merged(base: TreeFile, top: TreeFile): TreeFile {
  const [below, above] = [base, top].map(({ file, read }) => parseValuesFile(read(), file)) as [JsonObject, JsonObject];
  const data = Buffer.from(escapeForYaml(JSON.stringify(mergeValues(below, above))));
  return { file: top.file, read: () => data };
}

export function generateArtifact(artifact: JsonObject, sourceOf: (alias: string) => Tree): Tree {
  const files = new Map<string, TreeFile>();
  const operations = itemsIn(artifact.copy)
    .map(mapOf)
    .map((operation) => {
      const [, alias = '', from = ''] = /^@([^/]*)\/(.*)$/s.exec(textOf(operation.from)) ?? [];
      if (operation.strategy === 'Extract') throw new Unknowable('its ArtifactGenerator unpacks an archive');
      return { operation, from: fromRoot(from), source: sourceOf(alias) };
    });
  withGlobs('ArtifactGenerator', () => {
    for (const { operation, from, source } of operations) {
      const to = fromRoot(textOf(operation.to).replace(/^@artifact\//, ''));
      const isFolder =
        textOf(operation.to).endsWith('/') || [...files.keys()].some((path) => path.startsWith(`${to}/`));
      const globs = itemsIn(operation.exclude).map(textOf).filter(Boolean);
      const excludes = goGlob(...globs.flatMap((glob) => [`**/${glob}`, `**/${glob}/**`]));
      for (const [path, target] of select(source, from, to, isFolder).filter(([name]) => !excludes(name))) {
        const earlier = operation.strategy === 'Merge' && files.get(target);
        files.set(target, earlier ? merged(earlier, source.get(path)) : source.get(path));
      }
      if (files.size > MAX_CHECKOUT_FILES)
        throw new InputError(`its artifact has more than ${MAX_CHECKOUT_FILES} files`);
    }
  });
  return new Tree(files);
}
