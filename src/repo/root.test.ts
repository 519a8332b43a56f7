import { expect, test } from 'vitest';
import { defaultPath } from './root.ts';
import { Tree } from './sources/tree.ts';

const read = () => Buffer.from('apiVersion: kustomize.toolkit.fluxcd.io/v1');
const pathFor = (...files) =>
  defaultPath(new Tree(new Map(files.map((file) => [`clusters/${file}`, { file, read }]))), []);

test.for([
  [['prod/apps.yaml'], 'clusters/prod'],
  [['prod/apps/web.yaml', 'prod/infra/dns.yaml'], 'clusters/prod'],
  [['eu/prod/flux-system/gotk-sync.yaml', 'eu/README.md'], 'clusters/eu/prod'],
])('the only cluster in %j is found', ([files, path]) => {
  expect(pathFor(...files)).toBe(path);
});

test.for([
  [['eu/prod/flux-system/sync.yaml', 'eu/test/apps.yaml', 'lab/apps.yaml'], 'eu/prod, clusters/eu/test, clusters/lab'],
  [['eu/prod/apps.yaml', 'eu/test/apps.yaml'], 'eu/prod, clusters/eu/test'],
])('the clusters in %j are suggested', ([files, paths]) => {
  expect(() => pathFor(...files)).toThrow(`name one cluster with --path: clusters/${paths}`);
});
