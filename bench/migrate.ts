// 50,000 objects from one API version to the next, by the sidecar, by the command, and by kubectl.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { integer, text } from '../testing/charts.ts';
import { CLI, must, start, until } from '../testing/process.ts';
import { app, MIGRATE, served, stored, storedVersions } from '../testing/versions.ts';
import { inWorld, memoryOf, milliseconds, row, seconds } from './measure.ts';

const COUNT = Number(process.env.OBJECTS ?? 50_000);
const FIELDS = { size: integer, note: text };
const LONG = { timeoutMs: 3_600_000, intervalMs: 250 };

const setVersions = (world, versions) => world.kube.patch(world.crdPath('Widget'), { spec: { versions } });

async function bySidecar(world) {
  await world.release('app', app(world, '2.0.0', [stored('v2', FIELDS)]), MIGRATE);
  await until('the migration', async () => (await world.events('app', 'CRDMigrated')).length > 0, LONG);
  return memoryOf(world.sidecar).peak;
}

async function byCommand(world) {
  const args = [CLI, 'migrate', `--kubeconfig=${world.kube.kubeconfig}`, '--to=v3', world.crdName('Widget')];
  const command = start(process.execPath, args);
  let peak = 0;
  const sampling = setInterval(() => (peak = memoryOf(command).peak || peak), 200);
  const { code, stderr } = await command.exited.finally(() => clearInterval(sampling));
  assert.equal(code, 0, stderr);
  return peak;
}

const byKubectl = ({ kube, folder, group }) =>
  must('bash', ['-ec', `kubectl get widgets.v4.${group} -A -o json | kubectl replace -f - >/dev/null`], {
    env: { KUBECONFIG: kube.kubeconfig, KUBECACHEDIR: folder },
  });

export const migrate = () =>
  inWorld({ flux: true, args: ['--storage-wait-ms=35000'] }, async (world) => {
    await world.release('app', app(world, '1.0.0', [stored('v1', FIELDS)]));
    await world.ready('app');
    await world.store('Widget', 'w0', { size: 0 });
    const make = (i) => () => world.kube.create(world.resource('Widget', `w${i}`, { size: i, note: 'x'.repeat(1000) }));
    await new PQueue({ concurrency: 16 }).addAll(Array.from({ length: COUNT - 1 }, (_, i) => make(i + 1)));

    const timed = async (work, to) => {
      await sleep(5000);
      let peak;
      const took = await milliseconds(async () => (peak = await work(world)));
      if (to) assert.deepEqual(await storedVersions(world), [to]);
      return { took, peak };
    };
    const sidecar = await timed(bySidecar, 'v2');
    await world.sidecar.stop();
    await setVersions(world, [stored('v2', FIELDS), served('v3', FIELDS)]);
    const command = await timed(byCommand, 'v3');
    await setVersions(world, [served('v3', FIELDS), stored('v4', FIELDS)]);
    const kubectl = await timed(byKubectl);

    row(`${COUNT} objects of 1 KB, by kubectl`, seconds(kubectl.took));
    for (const [who, { took, peak }] of Object.entries({ 'the sidecar': sidecar, 'flux-crds migrate': command }))
      row(`By ${who}`, `${seconds(took)}; peak ${peak} MiB`, '1x, 128 MiB', took <= kubectl.took && peak < 128);
  });
