import { expect, test } from 'vitest';
import { diffView, strictly } from './result.ts';

const NOTHING = {
  objectsChecked: 0,
  releases: [],
  kustomizations: [],
  unchanged: 0,
  notRendered: [],
  notRead: [],
  notFollowed: [],
};
const release = (result, compared = true, checked = {}) => ({ result, compared, checked });

test.for([
  ['nothing', {}, 'unchanged', true, 'unchanged'],
  ['a change', { releases: [release('unchanged'), release('changes')] }, 'changes', true, 'changes'],
  ['a change that was not compared', { kustomizations: [release('changes', false)] }, 'changes', false, 'error'],
  ['a release that was not rendered', { releases: [release('changes')], notRendered: [{}] }, 'changes', false, 'error'],
  ['a fault that OLD has too', { notFollowed: [{ error: false }] }, 'unchanged', true, 'unchanged'],
  ['a new fault', { notFollowed: [{ error: true }] }, 'error', false, 'error'],
  [
    'a refusal beside a fault',
    { releases: [release('refused')], notFollowed: [{ error: true }] },
    'refused',
    false,
    'refused',
  ],
])('the result for %s', ([, findings, result, complete, underStrict]) => {
  const view = diffView({ ...NOTHING, ...findings });
  expect([view.result, view.complete, strictly(view).result]).toEqual([result, complete, underStrict]);
});

test('an error that a refusal wins over is still told', () => {
  const refused = (more) => diffView({ ...NOTHING, releases: [release('refused'), more] });
  const unreachable = refused(release('changes', false));
  expect(refused({ ...release('error', false), error: true })).toMatchObject({ result: 'refused', error: true });
  expect([unreachable.error, strictly(unreachable).error]).toEqual([false, true]);
});

test('the objects of a CRD that two releases ship count once', () => {
  const releases = [release('changes', true, { widgets: 2 }), release('changes', true, { widgets: 2, cogs: 1 })];
  expect(diffView({ ...NOTHING, releases }).objectsChecked).toBe(3);
});
