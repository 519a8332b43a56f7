import { posix } from 'node:path';
import picomatch from 'picomatch';
import { withGlobs } from './limits.ts';
import { Tree } from './tree.ts';

/** What source-controller leaves out unless told otherwise, as far as it may be YAML (fluxcd/pkg: sourceignore). */
const DEFAULTS = `.github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml
  codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml`.replace(/\s+/g, '\n');

interface Pattern {
  readonly includes: boolean;
  readonly matches: (path: string) => boolean;
}

/** Go has no braces, groups or negation in its globs. */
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
    return [{ includes: line.startsWith('!'), matches }];
  });
}

/** A GitRepository's artifact. The last pattern that matches decides, and unlike in Git also inside an ignored folder. */
export function withoutIgnored(checkout: Tree, specIgnore?: string): Tree {
  const ignoreFiles = [...checkout.files.keys()]
    .filter((path) => posix.basename(path) === '.sourceignore')
    .sort((a, b) => a.length - b.length);
  const ignored = withGlobs('.sourceignore', () => {
    const patterns = [
      ...patternsOf(DEFAULTS, ''),
      ...ignoreFiles.flatMap((path) => patternsOf(checkout.get(path).read().toString(), path.replace(/[^/]+$/, ''))),
      ...patternsOf(specIgnore ?? '', ''),
    ];
    return new Set(
      [...checkout.files.keys()].filter(
        (path) => patterns.findLast(({ matches }) => matches(path))?.includes === false,
      ),
    );
  });
  return new Tree(
    new Map([...checkout.files].filter(([path]) => !ignored.has(path))),
    new Map([...checkout.leftOut, ...[...ignored].map((path) => [path, 'is ignored by its source'] as const)]),
  );
}
