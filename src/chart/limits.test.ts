import { expect, test } from 'vitest';
import { archiveOf, chart, crd } from '../../testing/charts.ts';
import { PAST_A_LIMIT, WITHIN_THE_LIMITS } from '../../testing/large-charts.ts';
import { InputError } from '../errors.ts';
import { shippedInCrds } from './collect.ts';
import { loadArchive } from './load.ts';
import { ManifestReader } from './manifests.ts';
import { withRoomFor } from './turns.ts';

const read = async (given, reader = new ManifestReader()) =>
  shippedInCrds(await loadArchive(await archiveOf(given), 'app.tgz'), {}, reader);

test.for(Object.entries(PAST_A_LIMIT))('%s: the limit is named', async ([, [make, message]]) => {
  const error = await read(await make()).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(message);
});

test.for(Object.entries(WITHIN_THE_LIMITS))('%s: accepted', async ([, [make, count]]) => {
  expect((await read(await make())).filter(({ enabled }) => enabled)).toHaveLength(count);
});

test('CRDs past the limit are refused before the first is parsed', async () => {
  const [make, message] = PAST_A_LIMIT['crd-bytes'];
  const large = make();
  await expect(read({ ...large, files: { ...large.files, 'crds/0.yaml': 'kind: [' } })).rejects.toThrow(message);
});

test.for(['swelling-specs', 'swelling-text', 'annotations'])('%s: what is remembered counts again', async (name) => {
  const [[make, message], reader] = [PAST_A_LIMIT[name], new ManifestReader()];
  await expect(read(make(), reader)).rejects.toThrow(message);
  await expect(read(make(), reader)).rejects.toThrow(message);
});

test("a disabled subchart's CRDs keep their place, even after a broken file", async () => {
  const subcharts = ['first', 'second'].map((name) =>
    chart(name, '1.0.0', { crds: [name === 'first' ? 'kind: [' : '', crd('Widget', name)] }),
  );
  const dependencies = [{ name: 'first', version: '1.0.0', condition: 'up' }];
  const shipped = await read(chart('app', '1.0.0', { subcharts, dependencies, values: { up: false } }));
  expect(shipped.map(({ manifest, enabled }) => [manifest.name, enabled])).toEqual([
    ['widgets.second', true],
    ['widgets.first', false],
  ]);
});

test('work on large CRDs goes one at a time, even after a failure, and work on small ones does not wait', async () => {
  const large = Array(9).fill({ bytes: 1024 * 1024 });
  const started = [];
  const first = Promise.withResolvers();
  const failing = withRoomFor(large, () => (started.push('first'), first.promise));
  const second = withRoomFor(large, async () => started.push('second'));
  await withRoomFor(large.slice(2), async () => started.push('small'));
  expect(started).toEqual(['first', 'small']);
  first.reject(new Error('failed'));
  await expect(failing).rejects.toThrow('failed');
  await second;
  expect(started).toEqual(['first', 'small', 'second']);
});
