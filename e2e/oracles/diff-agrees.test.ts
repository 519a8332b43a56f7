// @module-tag full
import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { chart, integer, text } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { cli, scratch } from '../../testing/process.ts';
import { chartAt, CHECKOUT, helmRelease, writeBump } from '../../testing/repos.ts';

test('diff says what plan says of a cluster that has the same CRDs and objects', async () => {
  const world = await setUp({ sidecar: false });
  const folder = scratch();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const colored = { size: integer, color: text };
  const kinds = {
    Same: colored,
    Grown: { ...colored, shape: text },
    Unused: { size: integer },
    Used: { size: integer },
  };
  const before = Object.keys(kinds).map((kind) => world.crd(kind, colored));
  const after = [...Object.entries(kinds).map(([kind, fields]) => world.crd(kind, fields)), world.crd('Fresh')];
  for (const crd of before) await world.kube.apply(crd);
  await world.kube.established(world.crdName('Used'));
  await world.kube.apply(world.resource('Used', 'red', { color: 'red' }), 'kustomize-controller');
  const metadata = { name: 'red', namespace: world.namespace };
  const pair = writeBump(folder, (at) => ({
    ...chartAt('chart', chart('app', at, { crds: at === '1.0.0' ? before : after })),
    'clusters/prod/all.yaml': [
      helmRelease('app', 'chart', undefined, {}, { sourceRef: CHECKOUT }),
      { apiVersion: `${world.group}/v1`, kind: 'Used', metadata, spec: { color: 'red' } },
    ],
  }));

  for (const exclusion of [undefined, 'useds.*']) {
    const charts = pair.map((checkout) => `${checkout}/chart`);
    const flags = ['-ojson', ...(exclusion ? [`--exclude=${exclusion}`] : [])];
    const planned = await cli(['plan', charts[1], `--kubeconfig=${world.kubeconfig()}`, ...flags]);
    const diffed = await cli(['diff', ...(exclusion ? charts : pair), ...flags]);
    const verdicts = (crds) =>
      crds.map(({ name, action, added, removed, atRisk }) => [name, action, added, removed, atRisk]);
    // The sidecar keeps a field for a value from Git and holds nothing, but `diff` refuses the commit that leaves it there.
    expect([planned.code, diffed.code]).toEqual(exclusion ? [1, 1] : [1, 3]);
    expect(verdicts(JSON.parse(diffed.stdout).releases[0].crds)).toEqual(verdicts(JSON.parse(planned.stdout).crds));
  }
});
