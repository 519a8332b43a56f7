import { expect, test } from 'vitest';
import { flux } from '../../testing/repos.ts';
import { generateArtifact } from './artifacts.ts';
import { ObjectIndex, repoObject } from './objects.ts';
import { Remotes } from './remote/remotes.ts';
import { withoutIgnored } from './sourceignore.ts';
import { Sources } from './sources.ts';
import { Tree } from './tree.ts';

const treeOf = (files) =>
  new Tree(new Map(Object.entries(files).map(([file, text]) => [file, { file, read: () => Buffer.from(text) }])));
const FILES = { 'a/x.yaml': '', 'a/b/y.yaml': '', 'c/x.yaml': '', 'c/.sops.yaml': '' };
const names = (tree) => [...tree.files.keys()].filter((path) => path.endsWith('.yaml')).join(' ');

test.for([
  [{}, 'a/x.yaml a/b/y.yaml c/x.yaml'],
  [{ '.sourceignore': '# only a comment\n\n' }, 'a/x.yaml a/b/y.yaml c/x.yaml'],
  [{ '.sourceignore': '\uFEFF# all\r\n/*\r\n!/a/b/\r\n' }, 'a/b/y.yaml'],
  [{ '.sourceignore': 'x.yaml' }, 'a/b/y.yaml c/.sops.yaml'],
  [{ '.sourceignore': 'x.yaml/\nb' }, 'a/x.yaml c/x.yaml c/.sops.yaml'],
  [{ 'a/.sourceignore': '/x.yaml' }, 'a/b/y.yaml c/x.yaml c/.sops.yaml'],
  [{ '.sourceignore': 'a/**/*.yaml\n!.sops.yaml' }, 'c/x.yaml c/.sops.yaml'],
])('%j leaves %s', ([ignoreFiles, left]) => {
  expect(names(withoutIgnored(treeOf({ ...FILES, ...ignoreFiles })))).toBe(left);
});

test('a pattern that would backtrack for hours is refused', () => {
  const tree = treeOf({ '.sourceignore': `${'*a'.repeat(30)}b`, ['a'.repeat(200)]: '' });
  expect(() => withoutIgnored(tree)).toThrow('its patterns take longer than');
});

test.for([
  [{ from: '@r/a/**', to: '@artifact/' }, 'b/y.yaml x.yaml'],
  [{ from: '@r/a', to: '@artifact/d' }, 'd/a/b/y.yaml d/a/x.yaml'],
  [{ from: '@r/a/x.yaml', to: '@artifact/z.yaml' }, 'z.yaml'],
  [{ from: '@r/a/x.yaml', to: '@artifact/../../d/' }, 'd/x.yaml'],
  [{ from: '@r/*/x.yaml', to: '@artifact/' }, 'a/x.yaml c/x.yaml'],
  [{ from: '@r/**', to: '@artifact/', exclude: ['b', '.*'] }, 'a/x.yaml c/x.yaml'],
])('an ArtifactGenerator copies %j to %s', ([operation, copied]) => {
  expect(names(generateArtifact({ copy: [operation] }, () => treeOf(FILES)))).toBe(copied);
});

test.for([
  ['flux-system', 'flux-system', undefined, true],
  ['apps', 'again', { url: 'https://git.example.com/Acme/fleet.git', ref: { branch: 'main' } }, true],
  ['apps', 'pinned', { url: 'https://git.example.com/acme/fleet', ref: { tag: 'v1' } }, false],
  ['tenant', 'flux-system', { url: 'https://git.example.com/acme/tenant', ref: { branch: 'main' } }, false],
  ['apps', 'undefined', undefined, false],
  ['apps', 'named', undefined, true],
])('the GitRepository %s/%s (%j) is the checkout: %s', ([namespace, name, spec, isCheckout]) => {
  const objectIndex = new ObjectIndex();
  const bootstrap = { url: 'ssh://git@git.example.com:22/acme/fleet', ref: { branch: 'main' } };
  objectIndex.add(repoObject(flux('GitRepository', 'flux-system', bootstrap), '', []));
  if (spec) objectIndex.add(repoObject(flux('GitRepository', name, spec, namespace), '', []));
  const read = () =>
    new Sources(treeOf(FILES), ['named'], new Remotes('')).treeOf(
      { kind: 'GitRepository', namespace, name },
      objectIndex,
    );
  if (isCheckout) expect(read().isFolder('a')).toBe(true);
  else expect(() => read().get('a/x.yaml')).toThrow(/is a remote source|is not in the checkout/);
});
