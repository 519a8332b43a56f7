import { posix } from 'node:path';
import { goGlob } from '../../chart/helmignore.ts';
import { withGlobTimeout } from '../limits.ts';
import { Tree } from './tree.ts';

// Applies `.sourceignore` files and a source's `spec.ignore`, as fluxcd/pkg does in its package sourceignore.

const lines = (words: string): string => words.replace(/\s+/g, '\n');
/** source-controller always starts from these patterns. */
const GIT_PATTERNS = lines('.git/ .gitignore .gitmodules .gitattributes');
/** These patterns apply only to a source that has none of its own (fluxcd/pkg: artifact/storage/archive.go). */
const DEFAULT_PATTERNS = lines(`*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml
  .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml
  .sops.yaml .flux.yaml`);

interface Pattern {
  /** The pattern begins with `!`, and so brings back a file that an earlier pattern ignored. */
  readonly isNegated: boolean;
  readonly matches: (path: string) => boolean;
}

function patternsOf(text: string, folder: string): Pattern[] {
  const trimmed = text.split('\n').map((line) => line.trim());
  return trimmed.flatMap((line) => {
    const name = line.replace(/^!|\/$/g, '');
    const glob = name.includes('/') ? name.replace(/^\//, '') : `**/${name}`;
    if (line.startsWith('#') || name === '' || glob === '') return [];
    const test = goGlob(`${glob}/**/*`, ...(line.endsWith('/') ? [] : [glob]));
    // A search for the plain text at the glob's end rules out most of a large repository faster than the glob.
    const [plainEnd = ''] = /[\w.-]*$/.exec(glob) ?? [];
    const matches = (path: string): boolean =>
      path.includes(plainEnd) && path.startsWith(folder) && test(path.slice(folder.length));
    return [{ isNegated: line.startsWith('!'), matches }];
  });
}

/** The text of a `.sourceignore`, and the folder that it applies to with a slash at its end. */
type PatternFile = readonly [text: string, folder: string];

/** The last pattern that matches a file decides. Unlike in Git, a pattern can bring back a file in an ignored folder. */
function withoutMatches(source: Tree, patternFiles: readonly PatternFile[]): Tree {
  return withGlobTimeout('.sourceignore', () => {
    const own = patternFiles.flatMap(([text, folder]) => patternsOf(text, folder));
    const patterns = [...patternsOf(GIT_PATTERNS, ''), ...(own.length > 0 ? own : patternsOf(DEFAULT_PATTERNS, ''))];
    const isIgnored = (path: string): boolean => patterns.findLast(({ matches }) => matches(path))?.isNegated === false;
    return source.without(isIgnored, 'is ignored by its source', patternFiles);
  });
}

/** Returns the files that source-controller puts into the artifact of a GitRepository or an OCIRepository. */
export function withoutIgnored(source: Tree, specIgnore = ''): Tree {
  const ignoreFiles = [...source.files.keys()]
    .filter((path) => posix.basename(path) === '.sourceignore')
    .sort((a, b) => a.length - b.length)
    .map((path): PatternFile => [source.get(path).read().toString(), path.replace(/[^/]+$/, '')]);
  return withoutMatches(source, [...ignoreFiles, [specIgnore, '']]);
}

/** source-watcher reads no `.sourceignore` when it packs an artifact, so Flux's default patterns always apply. */
export const withoutDefaultIgnored = (artifact: Tree): Tree => withoutMatches(artifact, []);
