import { rmSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { afterAll, expect, test } from 'vitest';
import { tarball } from '../../../testing/charts.ts';
import { scratch } from '../../../testing/process.ts';
import { pushChart } from '../../../testing/registry.ts';
import { startFileServer } from '../../../testing/servers.ts';
import { fetchOciRepository } from './oci.ts';
import { treeOfSnapshot } from './snapshots.ts';

const home = scratch();
const files = await startFileServer();
afterAll(() => {
  files.stop();
  rmSync(home, { recursive: true });
});

async function unpack(archive) {
  const spec = await pushChart(files, 'artifact', { name: 'artifact', version: '1.0.0', archive });
  return treeOfSnapshot(await fetchOciRepository({ ...spec, insecure: true }, home), 'artifact');
}

test('an artifact has its regular files, and no symlink', async () => {
  const tar = pack();
  tar.entry({ name: './', type: 'directory' });
  tar.entry({ name: './crds/a.yaml' }, 'first');
  tar.entry({ name: 'crds/link.yaml', type: 'symlink', linkname: '/etc/passwd' });
  tar.entry({ name: 'crds/b.yaml' }, 'second');
  tar.finalize();
  const tree = await unpack(gzipSync(await buffer(tar)));
  expect(tree.list('crds').map((path) => tree.get(path).read().toString())).toEqual(['first', 'second']);
  expect(() => tree.get('crds/link.yaml')).toThrow('is a symlink');
});

test.for([
  ['a path that leads out of it', () => tarball([['a/../../b.yaml', '']]), 'lies outside the artifact'],
  ['a layer of plain YAML', () => Buffer.from('kind: ConfigMap'), 'its layer is not a gzipped tar archive'],
  [
    'endless padding',
    () => Buffer.concat(Array(600).fill(gzipSync(Buffer.alloc(1024 * 1024)))),
    'it unpacks to more than 512 MiB',
  ],
])('an artifact with %s is refused', async ([, archive, message]) => {
  await expect(unpack(await archive())).rejects.toThrow(message);
});
