import { expect, test } from 'vitest';
import { composeValues } from './values.ts';

/** Each reference is given as its fields and the text that it finds. */
function compose(values, ...references) {
  const valuesFrom = references.map(([fields], i) => ({ kind: 'ConfigMap', name: `c${i}`, ...fields }));
  const objects = references.map(([{ valuesKey = 'values.yaml' }, text]) =>
    text === undefined ? undefined : { data: { [valuesKey]: text } },
  );
  return composeValues({ metadata: { namespace: 'ns' }, spec: { values, valuesFrom } }, objects);
}

test('later references beat earlier ones, and spec.values beats them all', () => {
  expect(compose({ a: { x: 3 } }, [{}, 'a: {x: 1, p: 1, z: 1}'], [{}, 'a: {x: 2, p: 2}'])).toEqual({
    a: { x: 3, p: 2, z: 1 },
  });
});

test('a targetPath beats spec.values inside a map that they share, and not at the top', () => {
  expect(compose({ a: { up: false } }, [{ targetPath: 'a.up' }, 'true'])).toEqual({ a: { up: true } });
  expect(compose({ up: false }, [{ targetPath: 'up' }, 'true'])).toEqual({ up: false });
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
])('a targetPath with %j reads %j as %j', ([fields, text, expected]) => {
  expect(compose({}, [{ targetPath: 'key', ...fields }, text])).toEqual({ key: expected });
});

test('a missing object is an error unless it is optional', () => {
  expect(compose({ a: 1 }, [{ optional: true }])).toEqual({ a: 1 });
  expect(() => compose({}, [{}])).toThrow('valuesFrom: ConfigMap ns/c0 does not exist');
});
