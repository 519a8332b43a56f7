import { expect, test } from 'vitest';
import { flux } from '../../../testing/repos.ts';
import { generateArtifact } from './artifact-generator.ts';
import { ObjectIndex, repoObject } from '../objects.ts';
import { findArtifact } from './path-pattern.ts';
import { Remotes } from '../remote/remotes.ts';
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
  const tree = treeOf({ '.sourceignore': `${'*a'.repeat(30)}b`, [`ab${'a'.repeat(200)}`]: '' });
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

const APPS = ['apps/staging/a.yaml', 'apps/shop/staging/b.yaml', 'apps/shop/c.yml', 'apps/Blog/d.yaml'];
const FLEET = treeOf(Object.fromEntries(APPS.map((path) => [path, ''])));
const fileNames = (tree) => [...tree.files.keys()].sort().join(' ');

test.for([
  [['staging/**'], 'Blog/d.yaml shop/c.yml shop/staging/b.yaml'],
  [['apps/staging/**'], 'Blog/d.yaml shop/c.yml shop/staging/b.yaml'],
  [['**/staging/**'], 'Blog/d.yaml shop/c.yml'],
  [['staging'], 'Blog/d.yaml shop/c.yml'],
  [['shop/staging'], 'Blog/d.yaml shop/c.yml staging/a.yaml'],
  [['{Blog,staging}/**', '*.{yml,json}'], 'shop/staging/b.yaml'],
  [['[!a-c].yaml', 'apps'], 'shop/c.yml shop/staging/b.yaml staging/a.yaml'],
])('an ArtifactGenerator that excludes %j copies %s', ([exclude, copied]) => {
  const artifact = { copy: [{ from: '@r/apps/**', to: '@artifact/', exclude }] };
  expect(fileNames(generateArtifact(artifact, () => FLEET))).toBe(copied);
});

test('an archive that an ArtifactGenerator unpacks leaves a gap, whose digest changes with the archive', () => {
  const artifact = { copy: [{ from: '@r/dist/*.tgz', to: '@artifact/crds', strategy: 'Extract' }] };
  const gapOf = (files) => generateArtifact(artifact, () => treeOf(files)).gapsAt('crds')[0];
  expect(gapOf({ 'dist/a.tgz': '1' })).toEqual(gapOf({ 'dist/a.tgz': '1', other: '' }));
  expect(gapOf({ 'dist/a.tgz': '1' }).digest).not.toBe(gapOf({ 'dist/a.tgz': '2' }).digest);
});

/** Returns the files of the source `wanted`, among these objects and with FLEET as the checkout. */
function filesOf(kind, objects, flags = ['wanted', 'other']) {
  const objectIndex = new ObjectIndex();
  for (const object of objects) objectIndex.add(repoObject(object, '', []));
  const sources = new Sources(FLEET, flags, new Remotes(''));
  return fileNames(sources.treeOf({ kind, namespace: 'flux-system', name: 'wanted' }, objectIndex));
}

const include = (fromPath, toPath?, name = 'other') => ({ include: [{ repository: { name }, fromPath, toPath }] });
const ONLY_BLOG = { sparseCheckout: ['./apps/Bl'] };

test.for([
  [ONLY_BLOG, 'apps/Blog/d.yaml'],
  [{ ...ONLY_BLOG, ...include('apps/shop') }, 'apps/Blog/d.yaml other/staging/b.yaml'],
  [{ ...ONLY_BLOG, ...include('./apps/staging/a.yaml', '../z.yaml') }, 'apps/Blog/d.yaml z.yaml'],
  [{ ...include('apps', 'x'), ignore: '/apps\nstaging/' }, 'x/Blog/d.yaml'],
  [include('absent', 'x'), /include: absent does not exist/],
  [include('apps', 'apps'), /include: the folder apps already exists/],
  [include('apps', 'x', 'wanted'), /is made from itself/],
])('a GitRepository with %j has %s', ([spec, expected]) => {
  const objects = [flux('GitRepository', 'wanted', spec), flux('GitRepository', 'other', { ignore: '*.yml' })];
  if (expected instanceof RegExp) expect(() => filesOf('GitRepository', objects)).toThrow(expected);
  else expect(filesOf('GitRepository', objects)).toBe(expected);
});

test('a source that is a folder of the checkout has its `ignore` from that folder', () => {
  const source = flux('OCIRepository', 'wanted', { ignore: '/staging' });
  expect(filesOf('OCIRepository', [source], ['flux-system/wanted=apps/shop'])).toBe('c.yml');
  expect(() => filesOf('OCIRepository', [source], ['wanted=../apps'])).toThrow('lies outside the checkout');
});

test.for([
  ['@r/apps/{app}/{env}', 'wanted', '@r/apps/{app}/{env}/**', 'b.yaml'],
  ['@r/apps/B{rest}', 'wanted', '@r/apps/B{rest}', 'Blog/d.yaml'],
  ['@r/apps/{app}', 'wanted', '@r/apps/{app}/**', /gives several folders the artifact wanted/],
  ['@r/apps/{app}', '{app}', '@r/apps/{app}/**', /is not in the checkout/],
  ['@r/apps/{app}', '{app}', '@r/apps/{typo}/**', /does not capture \{typo\}/],
  ['@r/apps/{app', 'wanted', '@r/apps/**', /is not a valid pattern/],
])('the pathPattern %s, for an artifact %s of %s, gives %s', ([pathPattern, name, from, expected]) => {
  const generator = flux('ArtifactGenerator', 'apps', {
    sources: [{ alias: 'r', kind: 'GitRepository', name: 'flux-system' }],
    pathPattern,
    artifacts: [{ name, copy: [{ from, to: '@artifact/' }] }],
  });
  const read = () => filesOf('ExternalArtifact', [generator], []);
  if (expected instanceof RegExp) expect(read).toThrow(expected);
  else expect(read()).toBe(expected);
});

test("a pathPattern's captures are in lower case in a name, and as they are in a path", () => {
  const spec = { pathPattern: '@r/apps/{app}', artifacts: [{ name: 'app-{app}', copy: [{ from: '@r/apps/{app}' }] }] };
  expect(findArtifact(spec, 'app-blog', () => FLEET).artifact).toMatchObject({ copy: [{ from: '@r/apps/Blog' }] });
});
