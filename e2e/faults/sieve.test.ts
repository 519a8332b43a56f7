// Fault testing as Sieve does it: a flow runs undisturbed, then once for each fault, and must always end the same.
// @module-tag full
import PQueue from 'p-queue';
import { beforeAll, describe, expect, test } from 'vitest';
import { chart, integer, text, version } from '../../testing/charts.ts';
import { comparable, stateOf } from '../../testing/end-state.ts';
import {
  killAfterWrite,
  kindOfRead,
  loseEvents,
  refuseEach,
  refuseRead,
  refuseWrite,
  staleReads,
} from '../../testing/faults.ts';
import { sharedKube, tearDown } from '../../testing/fixture.ts';
import { CRDS, pathOf } from '../../testing/kube.ts';
import { until } from '../../testing/process.ts';
import { app, MIGRATE, stored } from '../../testing/versions.ts';
import { createWorld } from '../../testing/world.ts';

const release = (world, number, ...crds) => world.release('app', chart('app', number, { crds }));

async function installed(world, crd, spec) {
  await release(world, '1.0.0', crd);
  await world.ready('app');
  await world.store('Widget', 'first', spec);
}

const withAlpha = (world, served) =>
  world.crd(
    'Widget',
    {},
    {
      versions: [version('v1alpha1', { size: integer }, { served, storage: false }), version('v1', { size: integer })],
    },
  );

/**
 * `prepare` runs undisturbed and `act` under the fault. The release `app` must then become ready at `version`, with
 * the CRDs of `kinds`. `reasons` are those of all its events when nothing disturbs it. `faults` picks some of FAULTS.
 */
const FLOWS = [
  {
    name: 'an install of two CRDs',
    act: (world) => release(world, '1.0.0', world.crd('Widget'), world.crd('Gadget')),
    version: '1.0.0',
    kinds: ['Widget', 'Gadget'],
    reasons: ['CRDsApplied'],
  },
  {
    name: 'an upgrade that adds a field and removes an unused one',
    prepare: (world) => installed(world, world.crd('Widget', { size: integer, legacy: text }), { size: 1 }),
    act: (world) => release(world, '2.0.0', world.crd('Widget', { size: integer, color: text })),
    version: '2.0.0',
    kinds: ['Widget'],
    reasons: ['CRDsApplied', 'CRDsApplied', 'CRDsApplied'],
  },
  {
    name: "a narrowing that leaves a field of the chart's own object",
    async prepare(world) {
      const crds = [world.crd('Widget', { size: integer, color: text, legacy: text })];
      await world.release(
        'app',
        chart('app', '1.0.0', { crds, templates: [world.resource('Widget', 'first', { size: 1 })] }),
      );
      await world.ready('app');
      await world.kube.patch(pathOf(world.resource('Widget', 'first')), { spec: { color: 'red' } });
    },
    act: (world) =>
      world.release(
        'app',
        chart('app', '2.0.0', {
          crds: [world.crd('Widget')],
          templates: [world.resource('Widget', 'first', { size: 1 })],
        }),
      ),
    version: '2.0.0',
    kinds: ['Widget'],
    faults: ['a kill after each write'],
    reasons: ['CRDChangeRefused', 'CRDsApplied', 'CRDsApplied', 'CRDsApplied'],
  },
  {
    name: 'a retired version',
    prepare: (world) => installed(world, withAlpha(world, true), { size: 1 }),
    act: (world) => release(world, '2.0.0', withAlpha(world, false)),
    version: '2.0.0',
    kinds: ['Widget'],
    reasons: ['CRDChangeRisky', 'CRDsApplied', 'CRDsApplied', 'CRDsApplied'],
  },
  ...[false, true].map((templated) => ({
    name: `a migration in ${templated ? 'templates' : 'crds'}/`,
    async prepare(world) {
      await world.release('app', app(world, '1.0.0', [stored('v1alpha1')], { templated }));
      await world.ready('app');
      await world.store('Widget', 'first', { size: 1 }, 'v1alpha1');
      await world.reconcile('app');
    },
    act: (world) => world.release('app', app(world, '2.0.0', [stored('v1')], { templated }), MIGRATE),
    version: '2.0.0',
    kinds: ['Widget'],
    faults: ['a kill after each write', 'a 429 to each request', ...(templated ? [] : ['a 500 to each kind of read'])],
    reasons: templated
      ? ['CRDChangeRisky', 'CRDMigrated']
      : ['CRDChangeRisky', 'CRDMigrated', 'CRDsApplied', 'CRDsApplied', 'CRDsApplied'],
  })),
  {
    name: 'a templated upgrade in which the guard keeps a value that Git applies',
    async prepare(world) {
      await world.release(
        'app',
        chart('app', '1.0.0', { templates: [world.crd('Widget', { size: integer, color: text })] }),
      );
      await world.ready('app');
      await until('the Widget', () =>
        world.kube.apply(world.resource('Widget', 'first', { color: 'red' }), 'kustomize-controller'),
      );
      await world.reconcile('app');
    },
    act: (world) => world.release('app', chart('app', '2.0.0', { templates: [world.crd('Widget')] })),
    version: '2.0.0',
    kinds: ['Widget'],
    // Helm writes the CRD. A kill is left out, because the guard fails open.
    writesNoCrd: true,
    faults: ['a 500 to each write', 'a 500 to each kind of read', 'a 429 to each request', 'lost watch events'],
    reasons: ['CRDKept'],
  },
  {
    name: 'a hold that ends when the object is mended',
    prepare: (world) =>
      installed(world, world.crd('Widget', { size: integer, color: text }), { size: 1, color: 'red' }),
    async act(world) {
      await release(world, '2.0.0', world.crd('Widget', { size: integer }));
      await world.notReady('app', /v1.spec.color would be dropped/);
      await world.kube.patch(pathOf(world.resource('Widget', 'first')), { spec: { color: null } });
    },
    version: '2.0.0',
    kinds: ['Widget'],
    reasons: ['CRDChangeRefused', 'CRDsApplied', 'CRDsApplied', 'CRDsApplied'],
  },
];

/** How often a HelmRelease is patched varies, so a run may end before the undisturbed one's last write. */
function eachWrite({ writes }, fault) {
  const certain = writes.filter(({ path }) => !path.includes('/helmreleases/')).length;
  return writes.map((_, i) => ({ ...fault(i + 1), mayMiss: i >= certain }));
}

/** Each entry makes its faults from the requests of the undisturbed run. */
const FAULTS = {
  'a kill after each write': (seen) => eachWrite(seen, killAfterWrite),
  'a 500 to each write': (seen) => eachWrite(seen, (number) => refuseWrite(500, number)),
  'a 500 to each kind of read': ({ reads }) => reads.map((kind) => refuseRead(500, kind)),
  // The client repeats the one request, so the flow keeps its course and one run can take them all.
  'a 429 to each request': () => [refuseEach(429)],
  'stale reads': () => [staleReads('a HelmRelease', 'a source'), staleReads('a CRD', 'a list of CRDs')],
  'lost watch events': () => [loseEvents('', 300), loseEvents('helmreleases', 2000)],
};

/** Waits until the sidecar has nothing to do, and has written nothing for a while. */
async function quiet(world, forMs) {
  let writes;
  await until(
    'the sidecar to rest',
    async () => {
      const before = writes;
      writes = world.proxy.requests.filter((request) => request.writes).length;
      const metrics = await world.sidecar.metrics();
      const busy =
        !metrics.includes('flux_crds_work_in_flight 0') || !/name="app",state="(current|refused)"/.test(metrics);
      return !busy && writes === before;
    },
    { intervalMs: forMs },
  );
}

/** Prepares a world of its own for `run`, and gives it a way to read the state. */
async function inWorld(flow, fault, run) {
  const world = await createWorld(sharedKube(), { flux: true, proxied: true, args: ['--served-margin-ms=0'] });
  try {
    fault?.observe?.(world);
    if (flow.prepare) {
      await flow.prepare(world);
      await quiet(world, 300);
    }
    const before = await stateOf(world, 'app', flow.kinds);
    return await run(world, async () => comparable(world, await stateOf(world, 'app', flow.kinds), before));
  } finally {
    await tearDown(world);
    // Hundreds of CRDs would slow the API server down for every other test.
    for (const kind of flow.kinds) await world.kube.raw('DELETE', world.crdPath(kind));
  }
}

const undisturbed = (flow) =>
  inWorld(flow, undefined, async (world, read) => {
    const answered = [];
    world.proxy.onAnswer = (request, { status }) => void answered.push({ ...request, status });
    await flow.act(world);
    await world.ready('app', flow.version);
    await until('the events', async () => (await world.events('app')).length >= flow.reasons.length);
    await quiet(world, 1500);
    const state = await read();
    expect(state.events.map(reasonOf)).toEqual(flow.reasons);
    const writes = answered.filter((request) => request.writes && request.status < 300);
    expect(writes.some(({ path }) => path.startsWith(CRDS))).toBe(!flow.writesNoCrd);
    return { state, writes, reads: [...new Set(answered.map(kindOfRead).filter(Boolean))] };
  });

const reasonOf = (event) => event.split(':')[0];
const countOf = (items, item) => items.filter((other) => other === item).length;

/**
 * A fault may add an event with a reason of its own, such as CRDApplyFailed, but it may double none. Only a kill may lose
 * one. A kill between two writes also changes the words of their event, which is why reasons are counted too.
 */
function expectSame({ events, ...state }, { events: usual, ...expected }, { mayLoseEvents }) {
  expect(state).toEqual(expected);
  const all = `These are there:\n${events.join('\n')}\n`;
  const isDoubled = (found, wanted) => (item) => countOf(found, item) > Math.max(countOf(wanted, item), 1);
  expect(events.filter(isDoubled(events, usual)), `doubled events. ${all}`).toEqual([]);
  const usualReasons = usual.map(reasonOf);
  expect(usualReasons.filter(isDoubled(events.map(reasonOf), usualReasons)), `doubled reasons. ${all}`).toEqual([]);
  const lost = usual.filter((event) => countOf(events, event) < countOf(usual, event));
  if (!mayLoseEvents) expect(lost, `lost events. ${all}`).toEqual([]);
}

const disturbed = (flow, fault, expected) =>
  inWorld(flow, fault, async (world, read) => {
    const strikes = [];
    const converged = () =>
      until('the state of the undisturbed run', async () => (expectSame(await read(), expected, fault), true), {
        intervalMs: 250,
      });
    fault.inject(world, ({ method, path }, over) => strikes.push({ what: `${method} ${path}`, over }));
    try {
      await flow.act(world);
      await world.ready('app', flow.version);
      await converged();
      // A sidecar that has just been restarted must leave that state as it is.
      await Promise.all(strikes.map(({ over }) => over));
      await quiet(world, 300);
      await converged();
      if (!fault.mayMiss) expect(strikes, 'the fault never struck').not.toEqual([]);
    } catch (error) {
      const title = `${flow.name}, ${fault.name} (${strikes[0]?.what})`;
      console.error(title, world.sidecar.output.stdout.slice(-4000), world.sidecar.output.stderr, world.flux.logs());
      throw new Error(`${title}: ${error.message}`, { cause: error });
    } finally {
      world.proxy.onAnswer = undefined;
      await Promise.allSettled(strikes.map(({ over }) => over));
    }
  });

const queue = new PQueue({ concurrency: 5 });

describe.for(FLOWS)('$name', (flow) => {
  let seen;
  beforeAll(async () => void (seen = await undisturbed(flow)));

  // A test's time includes the wait for the other tests' runs.
  test.concurrent.for(flow.faults ?? Object.keys(FAULTS))(
    'ends the same after %s',
    { timeout: 900_000 },
    async (name) => {
      const runs = FAULTS[name](seen).map((fault) => queue.add(() => disturbed(flow, fault, seen.state)));
      const failures = (await Promise.allSettled(runs)).flatMap(({ reason }) => reason ?? []);
      if (failures.length > 0) throw new AggregateError(failures);
    },
  );
});
