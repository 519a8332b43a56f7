import { expect, test } from 'vitest';
import { splitDocuments } from '../chart/yaml.ts';
import { usersAmongKustomizations, usersInManifest } from './users.ts';

const WIDGETS = { group: 'example.com', names: { kind: 'Widget' } };
const APPS = { namespace: 'ns', name: 'apps' };

test('a Kustomization uses each version in which its inventory lists the kind', () => {
  const entries = [
    { id: 'ns_a_example.com_Widget', v: 'v1beta1' },
    { id: 'ns_b_example.com_Widget', v: 'v1' },
    { id: '_c_example.com_Widget', v: 'v1beta1' },
    { id: 'ns_d_example.org_Widget', v: 'v2' },
    { id: 'ns_e_example.com_Gadget', v: 'v2' },
  ];
  const kustomizations = [{ metadata: APPS, status: { inventory: { entries } } }, { metadata: { name: 'new' } }];
  expect(usersAmongKustomizations(kustomizations, WIDGETS)).toEqual([
    { kind: 'Kustomization', ...APPS, version: 'v1beta1' },
    { kind: 'Kustomization', ...APPS, version: 'v1' },
  ]);
});

test('a HelmRelease uses each version in which its manifest has the kind', () => {
  const manifest = [
    '{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}',
    '{apiVersion: example.com/v1, kind: Widget, metadata: {name: b, namespace: other}}',
    '{apiVersion: example.com/v2, kind: Gadget, metadata: {name: c}}',
  ].join('\n---\n');
  expect(usersInManifest(APPS, splitDocuments(Buffer.from(manifest), 'manifest'), WIDGETS)).toEqual([
    { kind: 'HelmRelease', ...APPS, version: 'v1' },
  ]);
});
