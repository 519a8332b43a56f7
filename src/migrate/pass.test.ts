import { expect, test } from 'vitest';
import { CONFLICT } from './obstacle.ts';
import { Leftovers, visitEach } from './pass.ts';

const objects = (count) =>
  Array.from({ length: count }, (_, i) => ({ metadata: { namespace: 'shop', name: `w${i}` } }));
const lossy = (...paths) => ({ kind: 'lossy-webhook', paths });

test('leftovers become one refusal for each lost path and each other cause', () => {
  const left = new Leftovers();
  const obstacles = [lossy('v1.spec.b', 'v1.spec.a'), CONFLICT, lossy('v1.spec.b')];
  objects(3).forEach((object, i) => left.add(object, obstacles[i]));
  expect(left.refusals).toEqual([
    { kind: 'unwritten', cause: CONFLICT.cause, count: 1, objects: ['shop/w1'] },
    { kind: 'lossy-webhook', path: 'v1.spec.a', count: 1, objects: ['shop/w0'] },
    { kind: 'lossy-webhook', path: 'v1.spec.b', count: 2, objects: ['shop/w0', 'shop/w2'] },
  ]);
});

test.for([
  [100, true],
  [101, false],
])('of %s leftovers, all are remembered: %s', ([count, remembersAll]) => {
  const left = new Leftovers();
  for (const object of objects(count)) left.add(object, CONFLICT);
  expect([left.count, left.objects.length, left.remembersAll]).toEqual([count, 100, remembersAll]);
});

test.for([
  [['lossy-webhook'], false],
  [['conversion'], true],
])('with a lossy webhook, a pass that stops at %j visits every object: %s', async ([stopAt, visitsAll]) => {
  const left = await visitEach(objects(120), async () => lossy('v1.spec.a'), stopAt);
  expect([left.firstWith(['lossy-webhook']).name, left.count === 120]).toEqual(['w0', visitsAll]);
});
