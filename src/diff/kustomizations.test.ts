import { expect, test } from 'vitest';
import { crd, integer, text } from '../../testing/charts.ts';
import { widget } from '../../testing/repos.ts';
import { ObjectIndex, repoObject } from '../repo/objects.ts';
import { placeholderFor } from '../repo/unknown.ts';
import { ObjectChecker } from './checker.ts';
import { withObjects } from './comparison.ts';
import { Inventory } from './inventory.ts';
import { compareKustomization } from './kustomizations.ts';

const COLOURED = { size: integer, colour: text };
const widgets = (fields, more?) => crd('Widget', 'shop.example.com', fields, more);
const PAINTED = widget('painted', { size: 9, colour: 'red' });
const ONCE = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/ssa': 'IfNotPresent' } } };

function compare({ before = widgets(COLOURED), after, objects = [PAINTED], isPruned, isForced, ...more }) {
  const { label = 'Kustomization shop/crds', notCompared = [] } = more;
  const applied = (body) => (body ? repoObject(body, 'all.yaml', [label]) : undefined);
  const index = new ObjectIndex();
  for (const object of objects) index.add(applied(object));
  const later = new Inventory(index);
  const deletion = isPruned ? { pruned: applied(before), when: 'new' } : undefined;
  const crds = [
    { name: 'widgets.shop.example.com', before: applied(before), after: applied(after), deletion, isForced },
  ];
  const cluster = { earlier: new Inventory(), later, checker: new ObjectChecker(later) };
  return withObjects([compareKustomization({ label, crds, notCompared }, cluster)])[0];
}

const STRICTER = widgets({ ...COLOURED, size: { ...integer, maximum: 5 } });
const RESCOPED = widgets(COLOURED, { scope: 'Cluster' });
const DELETED = 'it would be deleted with its CRD';

test.for([
  ['is new', { before: null, after: widgets(COLOURED) }, 'changes', 'create'],
  ['gains a field', { after: widgets({ ...COLOURED, shape: text }) }, 'changes', 'upgrade'],
  [
    'is reworded',
    { after: widgets({ ...COLOURED, size: { ...integer, description: 'a' } }) },
    'unchanged',
    'unchanged',
  ],
  ['drops an unused field', { after: widgets(), objects: [widget('plain', { size: 1 })] }, 'changes', 'upgrade'],
  ['drops a field in use', { after: widgets() }, 'refused', 'refused', 'v1.spec.colour would be pruned'],
  ['gets stricter', { after: STRICTER }, 'refused', 'refused', 'v1.spec.size would be rejected (maximum 5)'],
  ['changes its scope', { after: RESCOPED }, 'refused', 'refused'],
  ['changes its scope under force', { after: RESCOPED, isForced: true }, 'refused', 'refused', DELETED],
  ['is pruned', { isPruned: true }, 'refused', undefined, DELETED],
  ['is pruned without objects', { isPruned: true, objects: [] }, 'changes', undefined],
  ['is left behind', {}, 'unchanged', undefined],
  ['is applied only once', { after: widgets(undefined, ONCE) }, 'unchanged', undefined],
  [
    "has kustomize-controller's setting in a ResourceSet",
    { after: widgets(undefined, ONCE), label: 'ResourceSet shop/crds' },
    'refused',
    'refused',
    'v1.spec.colour would be pruned',
  ],
  ['is malformed', { after: widgets(COLOURED, { versions: 'v1' }) }, 'error', undefined],
  ['is the same, beside an unread part', { after: widgets(COLOURED), notCompared: ['a'] }, 'changes', 'unchanged'],
])('a CRD that %s', ([, change, result, action, message]) => {
  const view = compare(change);
  expect([view.result, view.crds[0]?.action, view.objects[0]?.message]).toEqual([result, action, message]);
});

test('a rule that an unknown variable breaks is noted, and refuses nothing', () => {
  const after = widgets({ ...COLOURED, colour: { ...text, enum: ['red'] } });
  expect(compare({ after, objects: [widget('painted', { colour: placeholderFor('COLOUR') })] })).toMatchObject({
    result: 'changes',
    notes: [expect.stringContaining('is not checked, as a value there is not known')],
  });
});
