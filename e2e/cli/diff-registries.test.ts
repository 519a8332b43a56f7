// `diff` must compare the chart that source-controller would pull. The variants are in the unit tests of src/repo.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, expect, test } from 'vitest';
import { archiveOf, chart, crd, integer, text, writeFolder } from '../../testing/charts.ts';
import { cli, must, scratch } from '../../testing/process.ts';
import { CHART_LAYER, FLUX_LAYER, pushArtifact, pushChart } from '../../testing/registry.ts';
import { chartAt, flux, helmRelease, helmRepository, kustomization, widget, writeRepo } from '../../testing/repos.ts';
import { serve, startFileServer } from '../../testing/servers.ts';
import { FULL } from '../../testing/variants.ts';

const home = scratch();
const files = await startFileServer();
const folder = () => mkdtempSync(join(home, 'case-'));
afterEach(() => void (files.fault = undefined));
afterAll(() => (files.stop(), rmSync(home, { recursive: true })));

const app = (version, fields) => chart('app', version, { crds: [crd('Widget', 'shop.example.com', fields)] });
const withColour = (version) => app(version, { size: integer, colour: text });
const withoutColour = (version) => app(version, { size: integer });

const fromOci = (name, spec) => [
  flux('HelmRelease', name, { chartRef: { kind: 'OCIRepository', name } }, 'shop'),
  flux('OCIRepository', name, spec, 'shop'),
];

/** Compares two checkouts that apply these objects, and a Widget with a colour. */
async function diff(before, after, { postBuild = undefined, env = {} } = {}) {
  const checkouts = [before, after].map((objects) =>
    writeRepo(folder(), {
      'clusters/prod/apps.yaml': [kustomization('apps', './apps', { postBuild }), helmRepository(files.url)],
      'apps/all.yaml': [...objects, widget('painted', { colour: 'red' })],
    }),
  );
  const { code, stdout, stderr } = await cli(['diff', ...checkouts, '-o', 'json'], {
    env: { HELM_CONFIG_HOME: home, DOCKER_CONFIG: home, ...env },
  });
  const { releases = [] } = JSON.parse(stdout || '{}');
  return {
    code,
    output: stdout + stderr,
    to: Object.fromEntries(releases.map(({ release, to }) => [release, to?.version])),
  };
}

const first = await pushChart(files, 'app', withColour('1.0.0'));
await files.publish(withColour('1.0.0'));

test('each release gets the chart that source-controller would pull', async () => {
  await pushChart(files, 'app', withoutColour('v2.0.0'));
  await pushChart(files, 'app', withColour('4281937'));
  const built = await pushChart(files, 'built', withoutColour('2.0.0+b1'));

  const artifact = join(folder(), 'artifact.tgz');
  const source = writeFolder(folder(), chartAt('app', withoutColour('2.1.0')));
  await must('flux', ['build', 'artifact', `--path=${source}`, `--output=${artifact}`]);
  const pushed = pushArtifact(files, 'pushed', 'main', [[FLUX_LAYER, readFileSync(artifact)]]);
  const layers = { 'text/plain': 'notes', [CHART_LAYER]: await archiveOf(withoutColour('2.2.0')) };
  const layered = pushArtifact(files, 'layered', 'main', Object.entries(layers));

  await files.publish(withoutColour('2.0.0+up2'), { created: '2026-02-01T00:00:00Z' });
  await files.publish(withColour('2.0.0+up1'), { created: '2026-01-01T00:00:00Z' });

  let refusals = 1;
  files.fault = (res, _data, req) => req.url.includes('tags/list') && refusals-- > 0 && res.writeHead(429).end();
  const specs = {
    semver: { url: first.url, ref: { semver: '>=1.0.0' } },
    built,
    pushed,
    layered: { ...layered, layerSelector: { mediaType: CHART_LAYER, operation: 'copy' } },
  };
  const { code, to } = await diff(
    [...Object.keys(specs).flatMap((name) => fromOci(name, first)), helmRelease('indexed', 'app', '1.0.0')],
    [...Object.entries(specs).flatMap(([name, spec]) => fromOci(name, spec)), helmRelease('indexed', 'app', '2.x')],
  );
  expect([code, to]).toEqual([
    3,
    {
      'shop/semver': 'v2.0.0',
      'shop/built': '2.0.0+b1',
      'shop/pushed': '2.1.0',
      'shop/layered': '2.2.0',
      'shop/indexed': '2.0.0+up2',
    },
  ]);
});

test.for([404, 503, 401])('a registry that answers %i for the new tag is an error', FULL, async (status) => {
  files.fault = (res, _data, req) => req.url.endsWith('/stabel') && res.writeHead(status).end();
  const { code, output } = await diff(fromOci('app', first), fromOci('app', { ...first, ref: { tag: 'stabel' } }));
  expect([code, output]).toEqual([2, expect.stringMatching(`app:stabel cannot be read.*${status}`)]);
});

test('a chart whose registry does not answer is not compared', async () => {
  const { url, stop } = await serve(() => undefined);
  stop();
  const moved = { ...first, url: `oci://${new URL(url).host}/app` };
  const { code, output } = await diff(fromOci('app', first), fromOci('app', moved));
  expect([code, JSON.parse(output).complete, output]).toEqual([1, false, expect.stringContaining('cannot be reached')]);
});

test('a registry is reached through the proxy', FULL, async () => {
  await pushChart(files, 'app', withoutColour('3.0.0'));
  const proxy = await serve((req, res) => res.end(files.get(new URL(req.url).pathname)));
  const at = (tag) => fromOci('app', { url: 'oci://registry.test/app', ref: { tag }, insecure: true });
  const env = { HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url, NO_PROXY: '', no_proxy: '' };
  const { code } = await diff(at('1.0.0'), at('3.0.0'), { env }).finally(proxy.stop);
  expect(code).toBe(3);
});

test('a variable that NEW uses and nothing sets is an error', async () => {
  const at = (name) => [helmRelease('app', 'app', `\${${name}}`)];
  const postBuild = { substitute: { APP_VERSION: '1.0.0' } };
  const { code, output } = await diff(at('APP_VERSION'), at('APP_VERSON'), { postBuild });
  expect([code, output]).toEqual([2, expect.stringContaining('apps/all.yaml: the variable ${APP_VERSON} is not set')]);
});

test('a variable that OLD did not set either stops no comparison', FULL, async () => {
  await files.publish(withoutColour('3.0.0'));
  const at = (version) => [helmRelease('app', 'app', version, { values: { dashboard: '${datasource}' } })];
  const { code } = await diff(at('1.0.0'), at('3.0.0'), { postBuild: { substitute: { A: 'b' } } });
  expect(code).toBe(3);
});
