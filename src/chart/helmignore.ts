import { posix } from 'node:path';
import picomatch from 'picomatch';
import { InputError } from '../errors.ts';

type IgnoreRule = (path: string, isFolder: boolean) => boolean;

/** Matches a path against any of the globs as Go does, whose globs have no braces, groups or negation. */
export const goGlob = (...globs: string[]): ((path: string) => boolean) =>
  picomatch(
    globs.map((glob) => glob.replace(/[()|]/g, '\\$&')),
    { dot: true, nobrace: true, noextglob: true, nonegate: true, literalBrackets: false },
  );

function parseRule(line: string): IgnoreRule {
  if (line.includes('**')) throw new InputError(`.helmignore: Helm does not support ** (in ${JSON.stringify(line)})`);
  const negated = line.startsWith('!');
  const foldersOnly = line.endsWith('/');
  const pattern = line.slice(negated ? 1 : 0, foldersOnly ? -1 : undefined);
  const glob = pattern.replace(/^\//, '');
  const test = glob === '' || glob.startsWith('./') ? (): boolean => false : goGlob(glob);
  return (path, isFolder) => {
    const matches = (isFolder || !foldersOnly) && test(pattern.includes('/') ? path : posix.basename(path));
    // Unlike in Git, a negated rule ignores everything that it does not match.
    return matches !== negated;
  };
}

/** Mirrors helm: pkg/ignore/rules.go. */
export function parseHelmignore(text: string): IgnoreRule {
  const lines = text.split('\n').map((line) => line.trim());
  const rules = lines.filter((line) => line !== '' && !line.startsWith('#')).map(parseRule);
  return (path, isFolder) => rules.some((ignores) => ignores(path, isFolder));
}
