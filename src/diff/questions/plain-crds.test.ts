import { expect, test } from 'vitest';
import { crd, integer, text } from '../../../testing/charts.ts';
import { widget } from '../../../testing/repos.ts';
import { repoObject } from '../../repo/objects.ts';
import { placeholderFor } from '../../repo/unknown.ts';
import { Findings } from '../findings.ts';
import { State } from '../states/state.ts';
import { CrdChecks } from './crd-checks.ts';
import { crdsDeletedByFlux } from './deleted-crds.ts';
import { comparePlainCrds } from './plain-crds.ts';

const COLOURED = { size: integer, colour: text };
const widgets = (fields, more?) => crd('Widget', 'shop.example.com', fields, more);
const PAINTED = widget('painted', { size: 9, colour: 'red' });
const ONCE = { metadata: { annotations: { 'kustomize.toolkit.fluxcd.io/ssa': 'IfNotPresent' } } };

async function compare({ before = widgets(COLOURED), after, objects = [PAINTED], isPruned, isForced, ...more }) {
  const { label = 'Kustomization shop/crds', notCompared = [] } = more;
  const applied = (body) => (body ? repoObject(body, 'all.yaml', [label]) : undefined);
  const later = new State(objects.map(applied));
  const deletion = isPruned ? { pruned: applied(before), when: 'new' } : undefined;
  const crds = [
    { name: 'widgets.shop.example.com', before: applied(before), after: applied(after), deletion, isForced },
  ];
  const checks = new CrdChecks(later);
  const findings = new Findings();
  findings.add(crdsDeletedByFlux({ label, crds, notCompared }, checks));
  findings.add(await comparePlainCrds({ label, crds, notCompared }, { earlier: new State(), later }, checks));
  return findings.view(0).kustomizations[0];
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
])('a CRD that %s', async ([, change, result, action, message]) => {
  const view = await compare(change);
  expect([view.result, view.crds[0]?.action, view.objects[0]?.message]).toEqual([result, action, message]);
});

test('a rule that an unknown variable breaks is noted, and refuses nothing', async () => {
  const after = widgets({ ...COLOURED, colour: { ...text, enum: ['red'] } });
  expect(await compare({ after, objects: [widget('painted', { colour: placeholderFor('COLOUR') })] })).toMatchObject({
    result: 'changes',
    notes: [expect.stringContaining('is not checked, as a value there is not known')],
  });
});
