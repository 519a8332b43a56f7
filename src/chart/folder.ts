import { existsSync } from 'node:fs';
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { InputError } from '../errors.ts';
import { chartFile, type ChartFile, type SizeBudget } from './files.ts';
import { parseHelmignore } from './helmignore.ts';

/** Reads a chart folder, following symlinks and the root's .helmignore (helm: pkg/chart/v2/loader/directory.go). */
export async function readFolder(root: string, budget: SizeBudget): Promise<ChartFile[]> {
  if (!existsSync(join(root, 'Chart.yaml'))) throw new InputError(`${root}: Chart.yaml is missing`);
  const ignoreFile = join(root, '.helmignore');
  const ignores = parseHelmignore(existsSync(ignoreFile) ? await readFile(ignoreFile, 'utf8') : '');
  const files: ChartFile[] = [];

  async function walk(folder: string, ancestors: readonly string[]): Promise<void> {
    const real = await realpath(join(root, folder));
    if (ancestors.includes(real)) throw new InputError(`${folder}: a symlink leads back to a folder that contains it`);
    for (const entry of (await readdir(real)).sort()) {
      const name = posix.join(folder, entry);
      const info = await stat(join(real, entry));
      if (ignores(name, info.isDirectory())) continue;
      budget.spend(name, info.isFile() ? info.size : 0);
      if (info.isDirectory()) await walk(name, [...ancestors, real]);
      else if (!info.isFile()) throw new InputError(`${name}: not a regular file`);
      else files.push(chartFile(name, await readFile(join(real, entry))));
    }
  }

  await walk('', []);
  return files;
}
