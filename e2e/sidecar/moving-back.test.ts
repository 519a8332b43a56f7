// A migration proves, moves, and moves back. Each case runs through the sidecar and through `flux-crds migrate`.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { chart, integer, NOTE, text } from '../../testing/charts.ts';
import { versionsInEtcd, widgetsInEtcd } from '../../testing/etcd.ts';
import { setUp } from '../../testing/fixture.ts';
import { pathOf } from '../../testing/kube.ts';
import { CLI, cli, run, start, until } from '../../testing/process.ts';
import { describeVariants, FULL, testVariants } from '../../testing/variants.ts';
import {
  app,
  MIGRATE,
  served,
  stored,
  storedVersions,
  untilVersions,
  versionsOf,
  warnings,
} from '../../testing/versions.ts';
import { admissionWebhook, conversionWebhook } from '../../testing/webhook.ts';

const COLORED = { size: integer, color: text };
const NO_WAIT = '--storage-wait-ms=0';
const pathTo = (world, name, version = 'v1alpha1') => pathOf(world.resource('Widget', name, {}, version));
const migrateArgs = (world, ...args) => ['migrate', `--kubeconfig=${world.kubeconfig()}`, ...args];
const migrate = (world, ...args) => cli(migrateArgs(world, world.crdName('Widget'), NO_WAIT, ...args));
const withoutColor = (spec, to) => (to === 'v1' ? { ...spec, color: undefined } : spec);

/** The spec after a write that changes nothing of it. */
const rewritten = async (world, name) =>
  (await world.kube.patch(pathTo(world, name), { metadata: { labels: { written: `${Date.now()}` } } })).spec;

const withRootRule = (version, rule) => ({
  ...version,
  schema: { openAPIV3Schema: { ...version.schema.openAPIV3Schema, 'x-kubernetes-validations': [{ rule }] } },
});

/**
 * A world whose Widgets w0, w1 and so on are stored as v1alpha1. `begin` asks for their migration to v1, `refusal` waits
 * for a message that ends it, and `success` waits for its end, running the command again if need be.
 */
async function prepare(way, { specs, fields = COLORED, next = served('v1', fields), convert, waitMs = 0 }) {
  const wait = `--storage-wait-ms=${waitMs}`;
  const world = await setUp(way === 'command' ? { sidecar: false } : { flux: true, proxied: true, args: [wait] });
  const hook = convert && (await conversionWebhook(world, convert));
  await hook?.start();
  const versions = [stored('v1alpha1', fields), next];
  const options = { conversion: hook?.conversion, templated: way === 'templates/' };
  if (way === 'command') {
    await world.kube.apply(world.crd('Widget', {}, { versions, conversion: options.conversion }));
  } else {
    await world.release('app', app(world, '1.0.0', versions, options));
    await world.ready('app');
  }
  await Promise.all(specs.map((spec, i) => world.store('Widget', `w${i}`, spec, 'v1alpha1')));
  const found = await world.live('Widget');
  const bumped = app(world, '2.0.0', [{ ...next, storage: true }], options);
  let command;
  return {
    world,
    bumped,
    async begin() {
      if (way === 'command') command = migrate(world, '--to=v1', wait);
      else await world.release('app', bumped, MIGRATE);
    },
    async refusal(pattern) {
      if (way !== 'command')
        return until(`${pattern}`, async () => (await warnings(world)).find((m) => pattern.test(m)));
      const { code, stderr } = await command;
      command = undefined;
      expect([code > 1, stderr]).toEqual([true, expect.stringMatching(pattern)]);
      return stderr;
    },
    async success() {
      if (way === 'command')
        expect(await (command ?? migrate(world, '--to=v1'))).toMatchObject({ code: 0, stderr: '' });
      else await world.event('app', 'CRDMigrated');
      expect([await storedVersions(world), await versionsInEtcd(world)]).toEqual([['v1'], ['v1']]);
    },
    asFound: () =>
      until('the CRD as it was found', async () => {
        const { metadata, spec, status } = await world.live('Widget');
        expect([spec, status.storedVersions]).toEqual([found.spec, ['v1alpha1']]);
        return metadata.annotations?.['flux-crds/migration'] === undefined;
      }),
  };
}

describeVariants(['crds/', 'command', 'templates/'])('%s', (way) => {
  test('a lossy webhook is refused and storage moves back, until the webhook is mended', async () => {
    let convert = withoutColor;
    const specs = [{ size: 1 }, { color: 'red' }];
    const { world, begin, refusal, asFound, success } = await prepare(way, {
      specs,
      convert: (...all) => convert(...all),
    });
    await begin();
    const message = await refusal(/v1alpha1.spec.color would be dropped.*\/w1\)[^]*back where it was/);
    expect(message).not.toContain('red');
    await asFound();
    expect(await rewritten(world, 'w1')).toEqual({ color: 'red' });

    convert = (spec) => spec;
    await success();
    expect(await widgetsInEtcd(world)).toEqual({ w0: ['v1', specs[0]], w1: ['v1', specs[1]] });
  });

  test('a webhook that omits zero values is refused, since defaults would take their place', async () => {
    const fields = { replicas: { ...integer, default: 3 }, prune: { type: 'boolean', default: true } };
    const convert = (spec = {}) => Object.fromEntries(Object.entries(spec).filter(([, value]) => value));
    const { world, begin, refusal, asFound } = await prepare(way, {
      fields,
      convert,
      specs: [{ replicas: 0, prune: false }],
    });
    await begin();
    await refusal(/spec.prune would be dropped or changed.*\/w0\)[^]*spec.replicas/);
    await asFound();
    expect(await rewritten(world, 'w0')).toEqual({ replicas: 0, prune: false });
  });

  test('nothing moves while the webhook fails on one object', FULL, async () => {
    const convert = (spec) => (spec?.size === 13 ? Promise.reject(new Error('a secret')) : spec);
    const { world, begin, refusal, success } = await prepare(way, { convert, specs: [{ size: 1 }, { size: 13 }] });
    await begin();
    expect(await refusal(/does not convert \w+\/w1\b/)).not.toContain('secret');
    expect(await storedVersions(world)).toEqual(['v1alpha1']);
    await world.kube.patch(pathTo(world, 'w1'), { spec: { size: 2 } });
    await success();
  });
});

describeVariants(['command', 'crds/'])('%s', (way) => {
  const many = (length) => Array.from({ length }, (_, size) => ({ size }));
  let requests = 0;

  test.for([
    ['is slow', many(10), (spec) => sleep(100, spec)],
    ['fails one request in fifty', many(300), (spec) => (++requests % 50 ? spec : Promise.reject(new Error('busy')))],
  ])('a webhook that %s converts every object', FULL, async ([, specs, convert]) => {
    const { world, begin, success } = await prepare(way, { specs, convert });
    await begin();
    await success();
    expect(await widgetsInEtcd(world)).toEqual(Object.fromEntries(specs.map((spec, i) => [`w${i}`, ['v1', spec]])));
  });

  test('a create that was under way when storage moved is migrated too', FULL, async () => {
    const { world, begin, success } = await prepare(way, { specs: [{ size: 1 }], waitMs: 8000 });
    const arrived = Promise.withResolvers();
    const admit = async () => {
      arrived.resolve();
      await until('the move', async () => (await storedVersions(world)).includes('v1'));
      return sleep(2000, true);
    };
    const guard = await admissionWebhook(world, admit, 'CREATE');
    const late = world.resource('Widget', 'late', { size: 2 }, 'v1alpha1');
    await until('the webhook', async () => (await world.kube.create(late, '?dryRun=All')) && guard.wasAsked());
    const created = world.kube.create(late);
    await arrived.promise;
    await begin();
    await created;
    expect((await widgetsInEtcd(world)).late[0]).toBe('v1alpha1');
    await success();
    expect((await widgetsInEtcd(world)).late).toEqual(['v1', { size: 2 }]);
  });

  test('an object in a namespace that is gone is named, and the others are migrated', async () => {
    const { world, begin, refusal, success } = await prepare(way, { specs: [{ size: 1 }] });
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `a-${world.namespace}` } };
    const metadata = { namespace: namespace.metadata.name, name: 'stray' };
    await world.kube.create(namespace);
    await world.kube.apply({ ...world.resource('Widget', 'stray', { size: 2 }, 'v1alpha1'), metadata });
    const deleted = await world.kube.delete(pathOf(namespace));
    await world.kube.call('PUT', `${pathOf(namespace)}/finalize`, { ...deleted, spec: { finalizers: [] } });
    await begin();
    await refusal(/\/stray\) cannot be written, because their namespace no longer exists, and must be created again/);
    expect(await widgetsInEtcd(world)).toMatchObject({ stray: ['v1alpha1', { size: 2 }], w0: ['v1', { size: 1 }] });
    await world.kube.create(namespace);
    await success();
  });

  test('objects that a rule of the new version rejects are written through the old one', async () => {
    const next = withRootRule(served('v1', COLORED), 'self.spec.size > 5');
    const { world, begin, success } = await prepare(way, { next, specs: [{ size: 1, color: 'red' }] });
    await begin();
    await success();
    expect(await widgetsInEtcd(world)).toEqual({ w0: ['v1', { size: 1, color: 'red' }] });
  });
});

describe('the sidecar', () => {
  const moves = (world) => world.sidecar.logs().filter(({ msg }) => msg === 'migration has begun').length;

  test('tries a refused migration again only when the object changes, and warns once', FULL, async () => {
    const { world, begin, refusal, success } = await prepare('crds/', {
      specs: [{ color: 'red' }],
      convert: withoutColor,
    });
    await begin();
    await refusal(/conversion webhook/);
    const polls = () =>
      world.proxy.requests.filter(({ method, path }) => method === 'GET' && path.endsWith('/w0')).length;
    const before = polls();
    await rewritten(world, 'w0').then(() => until('a second attempt', () => moves(world) === 2));
    await until('several polls', () => polls() > before + 12);
    expect([moves(world), await warnings(world)]).toEqual([
      2,
      [expect.stringContaining('These clients will fail'), expect.stringContaining('conversion webhook')],
    ]);
    await world.store('Widget', 'w0', { size: 1 }, 'v1alpha1');
    await success();
  });

  test('loses the value only with the crds.force that its warning names', FULL, async () => {
    const { world, bumped, begin, refusal, success } = await prepare('crds/', {
      specs: [{ color: 'red' }],
      convert: withoutColor,
    });
    await begin();
    const [, version] = /lose those values with crds.force: "(.+)"/.exec(await refusal(/conversion webhook/));
    await world.release('app', bumped, { annotations: { ...MIGRATE.annotations, 'crds.force': version } });
    await success();
    const records = (await warnings(world)).filter((message) => message.includes('accepts that loss'));
    expect(records).toEqual([expect.stringMatching(/moves to v1 although v1alpha1.spec.color would be.*\/w0\)/)]);
    const [event] = (await world.events('app')).filter(({ message }) => message === records[0]);
    const { metadata, spec } = await world.stored('Widget', 'w0');
    expect([event.reason, event.message.includes('red'), spec]).toEqual(['CRDChangeRisky', false, {}]);
    expect(Number(event.metadata.resourceVersion)).toBeLessThan(Number(metadata.resourceVersion));
  });

  test('records the loss that crds.force accepts when only the storage version moves', FULL, async () => {
    const specs = [{ color: 'red' }, { size: 1 }];
    const { world } = await prepare('crds/', { specs, convert: withoutColor });
    const { conversion } = (await world.live('Widget')).spec;
    const moved = app(world, '2.0.0', [served('v1alpha1', COLORED), stored('v1', COLORED)], { conversion });
    await world.release('app', moved, { annotations: { 'crds.force': '2.0.0' } });
    await world.event(
      'app',
      'CRDChangeRisky',
      /spec.color would be.*1 object \(\w+\/w0\). crds.force: "2.0.0" accepts/,
    );
    await until(
      'the move to end',
      async () => !(await world.live('Widget')).metadata.annotations['flux-crds/migration'],
    );
    await world.settle();
    expect([await versionsOf(world), await warnings(world)]).toEqual(['v1alpha1 v1*', [expect.any(String)]]);
    expect(await widgetsInEtcd(world)).toEqual({ w0: ['v1alpha1', specs[0]], w1: ['v1alpha1', specs[1]] });
  });

  testVariants([
    ['the annotation is removed', (world) => world.annotate('app', { 'crds.migrate': null })],
    ['the release is suspended', (world) => world.kube.patch(world.releasePath('app'), { spec: { suspend: true } })],
    [
      'it is killed, and the release suspended',
      async (world) => {
        await world.sidecar.stop();
        await world.kube.patch(world.releasePath('app'), { spec: { suspend: true } });
        await world.startSidecar();
      },
    ],
  ])('moves back when %s, with the objects that were written meanwhile', async ([, callOff]) => {
    const specs = [{ size: 1 }, { size: 2 }];
    const { world, begin, asFound } = await prepare('templates/', { specs, next: served('v1'), waitMs: 6000 });
    await begin();
    await untilVersions(world, 'v1alpha1 v1*');
    await until('a write in v1', async () => {
      await world.kube.patch(pathTo(world, 'w1'), { spec: { color: `${Date.now()}` } });
      return (await widgetsInEtcd(world)).w1[0] === 'v1';
    });
    const { spec } = await world.stored('Widget', 'w1', 'v1alpha1');
    await callOff(world);
    await asFound();
    expect(await widgetsInEtcd(world)).toEqual({ w0: ['v1alpha1', specs[0]], w1: ['v1alpha1', spec] });
  });

  test.for([
    ['no warning', { size: 1 }, 0],
    ["one warning for a field of the chart's own object", { size: 1, color: 'red' }, 1],
  ])('gives %s while an operator writes through the old version', FULL, async ([, spec, count]) => {
    const world = await setUp({ flux: true, args: ['--storage-wait-ms=2000'] });
    await world.release(
      'app',
      app(world, '1.0.0', [stored('v1alpha1', COLORED), served('v1', COLORED)], { through: 'v1' }),
    );
    await world.ready('app');
    await world.kube.patch(pathTo(world, 'helms'), { spec });
    // The operator has one write under way at a time, since writes that pile up on a slow machine all conflict.
    let writing;
    const write = () => rewritten(world, 'helms').catch(() => {});
    const operator = setInterval(() => (writing ??= write().then(() => (writing = undefined))), 100);
    world.own({ stop: () => clearInterval(operator) });
    await world.release('app', app(world, '2.0.0', [stored('v1')], { through: 'v1' }), MIGRATE);
    await world.event('app', 'CRDMigrated');
    await untilVersions(world, 'v1*');
    await world.settle();
    expect(await warnings(world)).toEqual(Array(count).fill(expect.stringContaining('spec.color')));
    expect((await world.stored('Widget', 'helms')).spec).toEqual(spec);
  });
});

describe('the command', () => {
  test('keeps a value that is set after its first check, and leaves the CRD as it found it', async () => {
    const { world, begin, refusal, asFound } = await prepare('command', {
      specs: [{ size: 1 }],
      next: served('v1'),
      waitMs: 3000,
    });
    await begin();
    await untilVersions(world, 'v1alpha1 v1*');
    await world.store('Widget', 'w0', { color: 'red' }, 'v1alpha1');
    await refusal(/v1alpha1.spec.color would be dropped/);
    await asFound();
    expect([await rewritten(world, 'w0'), await versionsInEtcd(world)]).toEqual([{ color: 'red' }, ['v1alpha1']]);
  });

  testVariants([
    ['SIGINT', 'v1alpha1* v1'],
    ['SIGKILL', 'v1alpha1 v1*'],
  ])('can be run again after a %s, and leaves the new version its own fields', async ([signal, versions]) => {
    const { world, success } = await prepare('command', { specs: [{ size: 1 }], next: served('v1') });
    const command = start(process.execPath, [CLI, ...migrateArgs(world, world.crdName('Widget'), '--to=v1')]);
    await untilVersions(world, 'v1alpha1 v1*');
    expect((await command.stop(signal)).code).not.toBe(0);
    expect(await versionsOf(world)).toBe(versions);
    await success();
    const { metadata, spec } = await world.live('Widget');
    expect([spec.versions[1], metadata.annotations]).toEqual([stored('v1'), undefined]);
  });

  test('does not wait for a storage version that moved long ago', async () => {
    const { world } = await prepare('command', { specs: [{ size: 1 }] });
    const versions = [served('v1alpha1', COLORED), stored('v1', COLORED)];
    const { metadata } = await world.kube.apply(world.crd('Widget', {}, { versions }));
    const managedFields = metadata.managedFields.map((owner) => ({
      ...owner,
      manager: 'earlier',
      time: '2020-01-01T00:00:00Z',
    }));
    await world.kube.patch(world.crdPath('Widget'), { metadata: { managedFields } });
    expect(await migrate(world, '--storage-wait-ms=3600000')).toMatchObject({ code: 0 });
    expect(await versionsInEtcd(world)).toEqual(['v1']);
  });

  test(
    'moves several CRDs before it waits for any, and finishes them all although its reader has gone',
    FULL,
    async () => {
      const world = await setUp({ sidecar: false, proxied: true });
      const kinds = ['Widget', 'Gadget', 'Gizmo'];
      for (const kind of kinds) {
        await world.kube.apply(world.crd(kind, {}, { versions: [stored('v1alpha1'), served('v1')] }));
        await world.store(kind, 'first', { size: 1 }, 'v1alpha1');
      }
      const args = migrateArgs(world, '--to=v1', '--storage-wait-ms=3000', ...kinds.map(world.crdName));
      const piped = await run('bash', ['-o', 'pipefail', '-c', '"$@" | head -1', '-', process.execPath, CLI, ...args]);
      expect(piped).toMatchObject({ code: 0, stderr: '' });
      for (const kind of kinds) expect((await world.live(kind)).status.storedVersions).toEqual(['v1']);
      expect(
        world.proxy
          .crdWrites()
          .slice(0, 3)
          .map(({ path }) => path),
      ).toEqual(kinds.map(world.crdPath));
    },
  );

  test('names a rule that no served version gets past, before anything moves', async () => {
    const { world } = await prepare('command', { specs: [{ size: 1 }] });
    const versions = [stored('v1alpha1'), served('v1')].map((version) => withRootRule(version, 'self.spec.size > 5'));
    await world.kube.apply(world.crd('Widget', {}, { versions }));
    await until('the rule', () =>
      world.kube.patch(`${pathTo(world, 'w0')}?dryRun=All`, { spec: { size: 2 } }).then(
        () => false,
        () => true,
      ),
    );
    for (const flags of [['--dry-run'], []])
      expect(await migrate(world, '--to=v1', ...flags)).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/\/w0\) cannot be written, because the rule "self.spec.size > 5" of v1/),
      });
    expect(await storedVersions(world)).toEqual(['v1alpha1']);
  });

  test('says what a dry run could not prove', async () => {
    const { world } = await prepare('command', { specs: [{ color: 'red' }], convert: withoutColor });
    expect(await migrate(world, '--to=v1', '--dry-run')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('cannot prove that the conversion webhook keeps every value'),
    });
    expect(await storedVersions(world)).toEqual(['v1alpha1']);
  });

  test('chooses no target for a release that is held for a field', async () => {
    const world = await setUp({ flux: true });
    const withFields = (number, fields) => {
      const crd = world.crd('Widget', {}, { versions: [stored('v1', fields), served('v2alpha1', fields)] });
      return chart('app', number, { crds: [crd], templates: [NOTE] });
    };
    await world.release('app', withFields('1.0.0', COLORED));
    await world.ready('app');
    await world.store('Widget', 'painted', { color: 'red' });
    await world.release('app', withFields('2.0.0', { size: integer }));
    await world.notReady('app', /would be dropped/);
    expect(await migrate(world)).toMatchObject({ code: 0, stdout: expect.stringContaining('nothing to migrate') });
    expect(await storedVersions(world)).toEqual(['v1']);
  });
});
