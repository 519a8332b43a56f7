// A check that only feeds a warning lets helm-controller through at its first request, even if it never ends.
import { expect } from 'vitest';
import { chart, integer, NOTE, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { testVariants } from '../../testing/variants.ts';

const FIELDS = { size: integer, color: text };

function app(world, number, fields, templated) {
  const crds = [world.crd('Widget', fields)];
  return chart('app', number, templated ? { templates: [NOTE, ...crds] } : { crds, templates: [NOTE] });
}

testVariants([
  ['whether objects stay valid', { ...FIELDS, color: { ...text, maxLength: 9 } }, {}, false],
  ['what crds.force gives up', { size: integer }, { 'crds.force': '2.0.0' }, false],
  ['what an uninstall would delete', { ...FIELDS, shape: text }, {}, true],
])('the release does not wait for a list that only tells %s', async ([, fields, annotations, templated]) => {
  const world = await setUp({ flux: true, proxied: true });
  await world.release('app', app(world, '1.0.0', FIELDS, templated));
  await world.ready('app');
  await world.store('Widget', 'first', { color: 'red' });
  await world.settle();
  // The proxy takes each list of Widgets, and never answers it.
  world.proxy.intercept = ({ method, path }) => method === 'GET' && path.endsWith('/widgets');
  await world.release('app', app(world, '2.0.0', fields, templated), { annotations });
  await world.ready('app', '2.0.0');
  expect(world.sidecar.logs().filter(({ msg }) => msg === 'gate closed')).toEqual([]);
});
