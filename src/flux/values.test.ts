import { expect, test } from 'vitest';
import { composeValues } from './values.ts';

/** Each reference is given as its fields and the text that it finds. */
function compose(values, ...references) {
  const valuesFrom = references.map(([fields], i) => ({ kind: 'ConfigMap', name: `c${i}`, ...fields }));
  const objects = references.map(([{ valuesKey = 'values.yaml' }, text]) =>
    text === undefined ? undefined : { data: { [valuesKey]: text } },
  );
  return composeValues(
    { metadata: { namespace: 'ns' }, spec: { values, valuesFrom } },
    async (_kind, name) => objects[name.slice(1)],
  );
}

test('later references beat earlier ones, and spec.values beats them all', async () => {
  expect(await compose({ a: { x: 3 } }, [{}, 'a: {x: 1, p: 1, z: 1}'], [{}, 'a: {x: 2, p: 2}'])).toEqual({
    a: { x: 3, p: 2, z: 1 },
  });
});

test('a targetPath beats spec.values inside a map that they share, and not at the top', async () => {
  expect(await compose({ a: { up: false } }, [{ targetPath: 'a.up' }, 'true'])).toEqual({ a: { up: true } });
  expect(await compose({ up: false }, [{ targetPath: 'up' }, 'true'])).toEqual({ up: false });
});

test.for([
  [{}, 'false', false],
  [{}, 'FALSE', false],
  [{}, 'false\n', 'false\n'],
  [{}, '"false"', 'false'],
  [{}, "'7'", '7'],
  [{}, '{a,b}', ['a', 'b']],
  [{ literal: true }, 'false', 'false'],
  [{ literal: true }, '{a,b}\\[0]', '{a,b}\\[0]'],
])('a targetPath with %j reads %j as %j', async ([fields, text, expected]) => {
  expect(await compose({}, [{ targetPath: 'key', ...fields }, text])).toEqual({ key: expected });
});

test('a missing object is an error unless it is optional', async () => {
  expect(await compose({ a: 1 }, [{ optional: true }])).toEqual({ a: 1 });
  await expect(compose({}, [{}])).rejects.toThrow('valuesFrom: ConfigMap ns/c0 does not exist');
});

test('under Flux 2.3 spec.values beats a targetPath at any depth', async () => {
  const valuesFrom = ['a.up', 'a.more'].map((targetPath) => ({ kind: 'ConfigMap', name: 'c', targetPath }));
  const release = { metadata: {}, spec: { values: { a: { up: false } }, valuesFrom } };
  const find = async () => ({ data: { 'values.yaml': 'true' } });
  expect(await composeValues(release, find, { inlineValuesWin: true })).toEqual({ a: { up: false, more: true } });
});
