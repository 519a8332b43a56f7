import { expect, test } from 'vitest';
import { diffView } from '../../diff/result.ts';
import { sectionsOf } from './sections.ts';
import { verdictOf } from './verdict.ts';

const NO_FIELDS = { added: [], removed: [], retired: [], stricter: [], defaults: [] };
const crd = (name, action, more = {}) => ({ name, action, reason: '', ...NO_FIELDS, ...more });
const NOTHING = { compared: true, crds: [], objects: [], checked: {}, deleted: [], notes: [], unknown: [] };
const shipper = (more) => ({ result: 'changes', from: null, to: null, held: null, ...NOTHING, ...more });
const widget = (name, more) => ({ kind: 'Widget', object: `shop/${name}`, file: 'apps/all.yaml', ...more });

function reportOf(findings) {
  const none = { releases: [], kustomizations: [], notRendered: [], notRead: [], notFollowed: [], notChecked: [] };
  const view = diffView({ ...none, unchanged: 0, objectsChecked: 0, ...findings });
  return [verdictOf(view), ...sectionsOf(view).flatMap(({ title, lines }) => [`# ${title}`, ...lines])];
}

test('a commit with no effect gets one line, whatever was not followed', () => {
  const notFollowed = [{ subject: 'Kustomization flux-system/crds', message: 'a URL is remote', error: false }];
  const releases = [shipper({ release: 'shop/app', result: 'unchanged', crds: [crd('widgets', 'unchanged')] })];
  expect(reportOf({ notFollowed, releases })).toEqual(['No CRD changes, and no object is affected.']);
});

test.for(['Kustomization', 'ResourceSet'])('a %s that NEW breaks is in the verdict', (kind) => {
  const notFollowed = [{ subject: `${kind} flux-system/apps`, message: 'a.yaml does not exist', error: true }];
  expect(reportOf({ notFollowed })[0]).toBe(`Error: 1 ${kind} would fail, and some of the change was not compared.`);
});

test('a remote Kustomization is named once, with its cause', () => {
  const subject = 'Kustomization flux-system/theirs';
  expect(
    reportOf({
      kustomizations: [shipper({ kustomization: 'flux-system/theirs', compared: false, notes: ['it is remote'] })],
      notRead: [subject],
      notFollowed: ['it is remote', 'in OLD: it is remote'].map((message) => ({ subject, message, error: false })),
    }),
  ).toEqual(['Changes: some of the change was not compared.', '# Not compared', `${subject}: it is remote`]);
});

test('deleted objects share their cause and their protection, and come before those that the commit removes', () => {
  const lost = { deleted: true, message: 'Flux prunes it', protection: 'prune: false' };
  const objects = [
    widget('c', { deleted: true, removed: true, message: 'it leaves Git' }),
    widget('a', lost),
    widget('b', { ...lost, kind: 'PersistentVolumeClaim' }),
  ];
  expect(reportOf({ kustomizations: [shipper({ kustomization: 'a/b', result: 'refused', objects })] })).toEqual([
    'Refused: 2 objects would be deleted (1 PersistentVolumeClaim).',
    '# Deletions',
    'Flux prunes it. To prevent that, first deploy prune: false:',
    '  apps/all.yaml: PersistentVolumeClaim shop/b',
    '  apps/all.yaml: Widget shop/a',
    '# Removed, and so deleted from the cluster',
    'apps/all.yaml: Widget shop/c: it leaves Git',
  ]);
});

test('the protection of a moved object is not offered as a way to move its data', () => {
  const moved = widget('a', { deleted: true, message: 'it starts empty', movedTo: 'b', protection: 'prune: false' });
  expect(
    reportOf({ kustomizations: [shipper({ kustomization: 'a/b', result: 'refused', objects: [moved] })] }),
  ).toContain('apps/all.yaml: Widget shop/a: it starts empty. To keep the old one, first deploy prune: false');
});

test('a revert gives its reason once, and no removal from the CRDs that are kept', () => {
  const crds = [...'abcde'].map((name) => crd(name, 'skipped', { reason: 'it is older', removed: ['v1.spec.a'] }));
  expect(reportOf({ releases: [shipper({ release: 'shop/app', result: 'unchanged', crds })] }).slice(1)).toEqual([
    '# CRD changes',
    'HelmRelease shop/app',
    '  skipped: it is older',
    '    a, b, c, and 2 more',
  ]);
});

test('a hold is spelt out only where no object and no CRD shows its cause', () => {
  const held = (more) => reportOf({ releases: [shipper({ release: 'a/b', result: 'refused', held: 'why', ...more })] });
  expect(held({})).toEqual(['Refused: 1 release would be held.', '# Held by the sidecar', 'HelmRelease a/b: why']);
  const misfit = { crd: 'widgets', undeclared: ['v1.spec.colour'], violations: [] };
  expect(held({ crds: [crd('widgets', 'refused', { reason: 'why' })], objects: [widget('a', { misfit })] })).toEqual([
    'Refused: 1 object would not fit the CRD.',
    '# Correct these objects',
    'apps/all.yaml: Widget shop/a: v1.spec.colour is not in the schema',
    '# CRD changes',
    'HelmRelease a/b',
    '  refused',
    '    widgets',
  ]);
});
