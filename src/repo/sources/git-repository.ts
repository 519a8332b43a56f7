// Applies a GitRepository's `sparseCheckout` and `include`, as source-controller's gitrepository_controller.go does.
import { InputError } from '../../errors.ts';
import { asString, type Json } from '../../json.ts';
import { MAX_CHECKOUT_FILES } from '../limits.ts';
import { Tree } from './tree.ts';

/** Keeps the paths that begin with one of the entries. go-git compares plain text, so `app` also keeps `apps/`. */
export function sparselyCheckedOut(repository: Tree, entries: readonly Json[]): Tree {
  if (entries.length === 0) return repository;
  const prefixes = entries.map((entry) => asString(entry).replace(/^\.\//, ''));
  const isLeftOut = (path: string): boolean => !prefixes.some((prefix) => path.startsWith(prefix));
  return repository.without(isLeftOut, 'is not in sparseCheckout', prefixes);
}

/** An item of `spec.include`, which puts the file or folder `fromPath` of another artifact at `toPath`. */
export interface Include {
  readonly artifact: Tree;
  readonly fromPath: string;
  readonly toPath: string;
}

export function withIncluded(repository: Tree, { artifact, fromPath, toPath }: Include): Tree {
  const included = artifact.moved(fromPath, toPath);
  if (included.files.size + included.gaps.length === 0)
    throw new InputError(`include: ${artifact.missing(fromPath).message}`);
  // source-controller moves the included files by renaming their folder, which fails if the target exists.
  if (repository.isFolder(toPath)) throw new InputError(`include: the folder ${toPath || '.'} already exists`);
  const sizeOf = ({ files, leftOut, gaps }: Tree): number => files.size + leftOut.size + gaps.length;
  if (sizeOf(repository) + sizeOf(included) > MAX_CHECKOUT_FILES)
    throw new InputError(`include: the artifact has more than ${MAX_CHECKOUT_FILES} files`);
  return new Tree(
    new Map([...repository.files, ...included.files]),
    new Map([...repository.leftOut, ...included.leftOut]),
    [...repository.gaps, ...included.gaps],
  );
}
