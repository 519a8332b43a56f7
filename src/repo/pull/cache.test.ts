import { readdirSync, rmSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { writeFolder } from '../../../testing/charts.ts';
import { must, scratch } from '../../../testing/process.ts';

const MiB = 1024 * 1024;

test.for([
  ['a download', `(await import('${import.meta.resolve('./cache.ts')}')).writeCacheFile('blobs/new', 'x')`],
  [
    'a snapshot',
    `(await import('${import.meta.resolve('../remote/snapshots.ts')}')).cachedSnapshot(process.argv[1], 'key', async () => ({}))`,
  ],
])('a run that adds %s trims the cache to 1 GiB, and keeps what was used last', async ([, code]) => {
  const home = scratch();
  onTestFinished(() => rmSync(home, { recursive: true }));
  const cache = join(home, 'flux-crds');
  const oldestFirst = ['sources/abandoned.tmp', 'sources/old.data', 'blobs/old', 'sources/recent.data', 'blobs/recent'];
  writeFolder(cache, Object.fromEntries(oldestFirst.map((path) => [path, ''])));
  for (const [i, path] of oldestFirst.entries()) {
    truncateSync(join(cache, path), 400 * MiB);
    utimesSync(join(cache, path), i, i);
  }
  const env = { ...process.env, XDG_CACHE_HOME: home };
  await must(process.execPath, ['--input-type=module', '-e', `await ${code}`, join(cache, 'sources')], { env });
  const left = readdirSync(cache, { recursive: true });
  expect(oldestFirst.filter((path) => left.includes(path))).toEqual(['sources/recent.data', 'blobs/recent']);
});
