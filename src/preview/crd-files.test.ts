import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { crd, NOTE, writeFolder, yaml } from '../../testing/charts.ts';
import { scratch } from '../../testing/process.ts';
import { isManifestPath, readPlainCrds } from './crd-files.ts';

const root = scratch();
afterAll(() => rmSync(root, { recursive: true }));
let folders = 0;
const folderWith = (files) => writeFolder(join(root, `${folders++}`), files);
const read = (files) => readPlainCrds([folderWith(files)], 'kustomize');

const [COG, WIDGET] = ['Cog', 'Widget'].map((kind) => crd(kind, 'example.com'));
const BOTH = `${yaml(WIDGET)}---\n${yaml(COG)}`;
const list = (...items) => ({ apiVersion: 'v1', kind: 'List', items });
const PATCH_TARGET = { kind: 'CustomResourceDefinition', name: 'widgets.example.com' };

test.for([
  ['two documents', { 'a.yaml': BOTH }],
  ['empty documents', { 'a.yaml': `---\n# none\n---\n---\n${BOTH}--- # end\n`, 'b.yaml': '' }],
  ['lone carriage returns', { 'a.yaml': BOTH.replaceAll('\n', '\r') }],
  ['CRLF and a BOM', { 'a.yaml': `\uFEFF---\n${BOTH}`.replaceAll('\n', '\r\n') }],
  [
    'other kinds and other files',
    { 'a.yaml': `${yaml(NOTE)}---\n${BOTH}`, 'b.yaml': yaml(PATCH_TARGET), 'c.md': '{{' },
  ],
  ['Lists', { 'a.yaml': yaml(list(NOTE, WIDGET, list(COG))) }],
  [
    'JSON and subfolders',
    { 'a.json': JSON.stringify(WIDGET, null, '\t'), 'b/c/D.YML': yaml(COG), '.git/e.yaml': BOTH },
  ],
  [
    "kubectl's output",
    { 'a.yaml': yaml(list(COG, { ...WIDGET, metadata: { ...WIDGET.metadata, uid: '1', labels: null }, status: {} })) },
  ],
  [
    'a kustomization with a patch, in a subfolder',
    {
      'cog.txt': yaml(COG),
      'base/kustomization.yaml': yaml({ resources: ['a.yaml', '../cog.txt'], patches: [{ path: 'patch.yaml' }] }),
      'base/a.yaml': yaml({ ...WIDGET, spec: { ...WIDGET.spec, scope: 'Cluster' } }),
      'base/patch.yaml': yaml({ ...WIDGET, spec: { scope: WIDGET.spec.scope } }),
      'base/unlisted.yaml': yaml(crd('Gadget', 'example.com')),
    },
  ],
])('the CRDs are read from %s', async ([, files]) => {
  expect((await read(files)).map(({ name, marks, spec }) => ({ name, marks, spec }))).toEqual(
    [COG, WIDGET].map(({ metadata, spec }) => ({ name: metadata.name, marks: {}, spec })),
  );
});

test.for([
  [/no Chart.yaml and no CRD in/, { 'a.yaml': yaml(NOTE) }],
  [/pass its file with -f/, { 'a.yaml': 'kind: HelmRelease' }],
  [/b.yaml: CRD cogs.example.com is also in .*a.yaml/, { 'a.yaml': BOTH, 'b.yaml': yaml(COG) }],
  [/must have apiVersion: apiextensions.k8s.io\/v1 /, { 'a.yaml': BOTH.replace('k8s.io/v1', 'k8s.io/v1beta1') }],
  [/and kind: CustomResourceDefinition/, { 'a.yaml': BOTH.replace('CustomResource', 'Customresource') }],
  [/must be named widgets.example.com/, { 'a.yaml': BOTH.replace('widgets.example', 'widget.example') }],
  [/a CRD's metadata.name must be a string/, { 'a.yaml': yaml({ ...COG, metadata: {} }) }],
  [/CRD cogs.example.com: spec is missing/, { 'a.yaml': yaml({ ...COG, spec: undefined }) }],
  [/b.yaml: invalid YAML at line 2/, { 'a.yaml': BOTH, 'b.yaml': 'a: [\n' }],
  [/b.yaml: is not UTF-8/, { 'a.yaml': yaml(COG), 'b.yaml': Buffer.from(`\uFEFF${yaml(WIDGET)}`, 'utf16le') }],
  [/kustomize build .* failed/, { 'kustomization.yaml': 'resources: [absent.yaml]' }],
])('the error %s names the cause', async ([message, files]) => {
  await expect(read(files)).rejects.toThrow(message);
});

test('a chart is told from manifests', () => {
  const folder = folderWith({ 'app/Chart.yaml': '', 'crds/a.yaml': '' });
  const paths = [join(folder, 'app'), 'app.tgz', 'oci://example.com/app.yaml', join(folder, 'crds'), 'a.YAML', '-'];
  expect(paths.map(isManifestPath)).toEqual([false, false, false, true, true, true]);
});
