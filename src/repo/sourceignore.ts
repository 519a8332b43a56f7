import { posix } from 'node:path';
import picomatch from 'picomatch';
import { withGlobTimeout } from './limits.ts';
import { Tree } from './tree.ts';

// Applies `.sourceignore` files and a GitRepository's `spec.ignore`, as fluxcd/pkg does in its package sourceignore.

/** The patterns that source-controller ignores by default. Only those that can match a YAML file are listed. */
const DEFAULT_PATTERNS = `.github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml
  codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml`.replace(/\s+/g, '\n');

interface Pattern {
  /** The pattern begins with `!`, and so brings back a file that an earlier pattern ignored. */
  readonly isNegated: boolean;
  readonly matches: (path: string) => boolean;
}

/** Matches a path against any of the globs as Go does, whose globs have no braces, groups or negation. */
export const goGlob = (...globs: string[]): ((path: string) => boolean) =>
  picomatch(
    globs.map((glob) => glob.replace(/[()|]/g, '\\$&')),
    { dot: true, nobrace: true, noextglob: true, nonegate: true },
  );

function patternsOf(text: string, folder: string): Pattern[] {
  const lines = text.split('\n').map((line) => line.trim());
  return lines.flatMap((line) => {
    const name = line.replace(/^!|\/$/g, '');
    const glob = name.includes('/') ? name.replace(/^\//, '') : `**/${name}`;
    if (line.startsWith('#') || name === '' || glob === '') return [];
    const test = goGlob(`${glob}/**/*`, ...(line.endsWith('/') ? [] : [glob]));
    const matches = (path: string): boolean => path.startsWith(folder) && test(path.slice(folder.length));
    return [{ isNegated: line.startsWith('!'), matches }];
  });
}

/**
 * Returns the files of a GitRepository's artifact. The last pattern that matches a file decides. Unlike in Git, a
 * pattern can bring back a file inside an ignored folder.
 */
export function withoutIgnored(checkout: Tree, specIgnore?: string): Tree {
  const ignoreFiles = [...checkout.files.keys()]
    .filter((path) => posix.basename(path) === '.sourceignore')
    .sort((a, b) => a.length - b.length);
  const ignored = withGlobTimeout('.sourceignore', () => {
    const patterns = [
      ...patternsOf(DEFAULT_PATTERNS, ''),
      ...ignoreFiles.flatMap((path) => patternsOf(checkout.get(path).read().toString(), path.replace(/[^/]+$/, ''))),
      ...patternsOf(specIgnore ?? '', ''),
    ];
    return new Set(
      [...checkout.files.keys()].filter(
        (path) => patterns.findLast(({ matches }) => matches(path))?.isNegated === false,
      ),
    );
  });
  return new Tree(
    new Map([...checkout.files].filter(([path]) => !ignored.has(path))),
    new Map([...checkout.leftOut, ...[...ignored].map((path) => [path, 'is ignored by its source'] as const)]),
  );
}
