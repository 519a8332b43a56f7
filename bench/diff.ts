// `flux-crds diff` on a pull request that bumps one release of 100, in the two common layouts of a repo.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { bulk, chart, crd, hasRealCharts, realChart, text, yaml } from '../testing/charts.ts';
import { cli, scratch } from '../testing/process.ts';
import { helmRelease, helmRepository, kustomization, widget, writeBump } from '../testing/repos.ts';
import { startFileServer } from '../testing/servers.ts';
import { median, milliseconds, ROUNDS, row, seconds } from './measure.ts';

const RELEASES = 100;
const NAMES = Array.from({ length: RELEASES }, (_, i) => `app${i}`);

/** A folder for each release. The first has the chart that is bumped. */
const apps = (bumped) =>
  NAMES.flatMap((name, i) => [
    [`apps/${name}/kustomization.yaml`, { resources: ['release.yaml', 'widget.yaml'] }],
    [
      `apps/${name}/release.yaml`,
      i === 0 ? helmRelease(name, bumped.name, bumped.version) : helmRelease(name, name, '1.0.0'),
    ],
    [`apps/${name}/widget.yaml`, widget(name, { color: 'red' })],
  ]);

const defaults = { kind: 'HelmRelease', metadata: { name: 'any' }, spec: { upgrade: { cleanupOnFail: true } } };
const settings = {
  patches: [{ target: { kind: 'HelmRelease' }, patch: yaml(defaults) }],
  postBuild: { substitute: { A: 'b' } },
};
const LAYOUTS = {
  'one Kustomization': [kustomization('apps', './apps', settings)],
  '100 Kustomizations': NAMES.map((name) =>
    kustomization(name, `./apps/${name}`, { ...settings, targetNamespace: name }),
  ),
};

async function measure(work, files, kustomizations, charts) {
  const folder = scratch();
  try {
    const pair = writeBump(folder, (at) => ({
      'clusters/prod/all.yaml': [helmRepository(files.url), ...kustomizations],
      ...Object.fromEntries(apps(charts[at === '1.0.0' ? 0 : 1])),
    }));
    const times = [];
    let result;
    for (let i = 0; i < ROUNDS; i++)
      times.push(await milliseconds(async () => (result = await cli(['diff', ...pair, '-ojson']))));
    const { releases, unchanged, notFollowed } = JSON.parse(result.stdout);
    assert.deepEqual([result.code, releases[0].compared, unchanged, notFollowed], [1, true, RELEASES - 1, []]);
    row(work, seconds(median(times)), '5 s', median(times) <= 5000);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function diff() {
  const files = await startFileServer();
  const small = (version, more) =>
    chart('app', version, { crds: [crd('Widget', 'shop.example.com', { ...bulk(30_000), color: text, ...more })] });
  const bumps = {
    'A small chart': [small('1.0.0'), small('2.0.0', { shape: text })],
    ...(hasRealCharts && {
      'kube-prometheus-stack': ['75.7.0', '88.5.3'].map((at) => realChart('kube-prometheus-stack', at)),
    }),
  };
  try {
    for (const [name, charts] of Object.entries(bumps)) {
      for (const made of charts) await files.publish(made);
      for (const [layout, kustomizations] of Object.entries(LAYOUTS))
        await measure(`${name}, ${layout}`, files, kustomizations, charts);
    }
  } finally {
    files.stop();
  }
}
