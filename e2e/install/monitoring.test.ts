import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { chart, integer, text, writeFolder, yaml } from '../../testing/charts.ts';
import { setUp } from '../../testing/fixture.ts';
import { shardedBootstrap, shipped, SOURCES } from '../../testing/installs.ts';
import { pathOf } from '../../testing/kube.ts';
import { freePort } from '../../testing/ports.ts';
import { must, ROOT, scratch, start, until } from '../../testing/process.ts';
import { isExpectedSkip, lacks, NO_PROMETHEUS, NO_PROMTOOL, NO_SOURCES } from '../../testing/skips.ts';
import { FULL } from '../../testing/variants.ts';

const folder = scratch();
let built, controllers;
beforeAll(async () => {
  const objects = loadAll(await must('kustomize', ['build', join(ROOT, 'config/monitoring')]));
  built = Object.fromEntries(objects.map((object) => [object.kind, object]));
  controllers = (await shardedBootstrap(folder)).filter(({ kind }) => kind === 'Deployment');
  writeFolder(folder, { 'rules.yaml': yaml(built.PrometheusRule.spec) });
});
afterAll(() => rmSync(folder, { recursive: true }));

test("the network policy opens both metrics ports of each helm-controller, and touches no other controller's", () => {
  const { podSelector, ingress } = built.NetworkPolicy.spec;
  const selected = controllers.filter(({ spec }) =>
    Object.entries(podSelector.matchLabels).every(([key, value]) => spec.template.metadata.labels[key] === value),
  );
  expect(selected.map(({ metadata }) => metadata.name)).toEqual(['helm-controller', 'helm-controller-shard1']);
  const { initContainers, containers } = selected[0].spec.template.spec;
  const ports = [...initContainers, ...containers].flatMap(({ ports }) => ports);
  expect(ingress[0].ports.map(({ port }) => port)).toEqual(
    ports.filter(({ name }) => name.startsWith('http-')).map(({ containerPort }) => containerPort),
  );
});

test("Flux's monitoring example selects the PodMonitor, the rules and the dashboard", ({ skip }) => {
  skip(!SOURCES, NO_SOURCES);
  const read = (path) => load(readFileSync(join(SOURCES, 'flux2-monitoring-example/monitoring', path), 'utf8'));
  const { metadata, spec } = read('controllers/kube-prometheus-stack/release.yaml');
  const { podMonitorSelector, ruleSelector } = spec.values.prometheus.prometheusSpec;
  expect(built.PodMonitor.metadata.labels).toMatchObject(podMonitorSelector.matchLabels);
  expect(built.PrometheusRule.metadata.labels).toMatchObject(ruleSelector?.matchLabels ?? { release: metadata.name });
  expect(built.ConfigMap.metadata.labels).toMatchObject(
    read('configs/kustomization.yaml').configMapGenerator[0].options.labels,
  );
});

test('the rules pass their promtool tests', async ({ skip }) => {
  skip(lacks('promtool'), NO_PROMTOOL);
  writeFolder(folder, { 'tests.yaml': shipped('e2e/install/alerts.test.yaml') });
  expect(await must('promtool', ['test', 'rules', 'tests.yaml'], { cwd: folder })).toContain('SUCCESS');
});

test('each rule has a promtool test in which it fires', () => {
  const fired = load(shipped('e2e/install/alerts.test.yaml'))
    .tests.flatMap((entry) => entry.alert_rule_test)
    .filter((entry) => entry.exp_alerts.length > 0);
  const { rules } = built.PrometheusRule.spec.groups[0];
  expect(new Set(fired.map(({ alertname }) => alertname))).toEqual(new Set(rules.map(({ alert }) => alert)));
});

/** What the Prometheus Operator makes of the PodMonitor. */
function scrapeConfig({ kube, namespace }) {
  const { selector, podMetricsEndpoints } = built.PodMonitor.spec;
  const [{ port, relabelings }] = podMetricsEndpoints;
  const keep = (label, regex) => ({ action: 'keep', source_labels: [`__meta_kubernetes_pod_${label}`], regex });
  return {
    job_name: 'podMonitor',
    kubernetes_sd_configs: [{ role: 'pod', kubeconfig_file: kube.kubeconfig, namespaces: { names: [namespace] } }],
    relabel_configs: [
      ...Object.entries(selector.matchLabels).map(([key, value]) => keep(`label_${key.replace(/\W/g, '_')}`, value)),
      keep('container_port_name', port),
      { source_labels: ['__meta_kubernetes_namespace'], target_label: 'namespace' },
      { source_labels: ['__meta_kubernetes_pod_name'], target_label: 'pod' },
      ...relabelings.map(({ targetLabel, sourceLabels, ...rest }) => ({
        ...rest,
        target_label: targetLabel,
        source_labels: sourceLabels,
      })),
    ],
  };
}

/** A pod of each controller, on loopback. Only helm-controller's has a sidecar that listens. */
async function placePods(world) {
  const { httpPort } = world.sidecar.logs().find(({ msg }) => msg === 'listening');
  for (const { metadata, spec } of structuredClone(controllers)) {
    const { labels } = spec.template.metadata;
    for (const { ports } of spec.template.spec.initContainers ?? [])
      ports[0].containerPort = metadata.name === 'helm-controller' ? httpPort : await freePort();
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata: world.meta(metadata.name, { labels }) };
    await world.kube.create({ ...pod, spec: { ...spec.template.spec, priorityClassName: undefined } });
    await world.kube.patch(`${pathOf(pod)}/status`, { status: { podIP: '127.0.0.1' } });
  }
}

async function startPrometheus(world) {
  const global = { scrape_interval: '500ms', evaluation_interval: '500ms' };
  const config = { global, rule_files: ['rules.yaml'], scrape_configs: [scrapeConfig(world)] };
  writeFolder(folder, { 'prometheus.yml': yaml(config) });
  const address = `127.0.0.1:${await freePort()}`;
  world.own(start('prometheus', [`--web.listen-address=${address}`], { cwd: folder }));
  return async (path, query = {}) => {
    const { data, error } = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(query)}`)
    ).json();
    if (error) throw new Error(error);
    return data;
  };
}

test(
  'a real Prometheus finds each shard, raises the alerts and answers every query of the dashboard',
  FULL,
  async ({ skip }) => {
    skip(isExpectedSkip(NO_PROMETHEUS), NO_PROMETHEUS);
    const world = await setUp({ gate: true, newSidecar: true });
    await placePods(world);
    const api = await startPrometheus(world);

    const single = (kind, number, fields) => chart('app', number, { crds: [world.crd(kind, fields)] });
    for (const [name, kind, policy, next] of [
      ['sound', 'Cog', 'CreateReplace', { size: integer }],
      ['held', 'Widget', 'CreateReplace', { color: text }],
      ['stale', 'Gadget', 'Create', { size: integer, color: text }],
    ]) {
      await world.release(name, single(kind, '1.0.0', { size: integer }), { policy });
      await world.ask(name);
      await world.store(kind, 'first', { size: 1 });
      await world.source(name, single(kind, '2.0.0', next));
      await world.ask(name);
    }

    const { namespace } = world;
    const alerts = await until('the alerts', async () => {
      const { alerts } = await api('alerts');
      const named = alerts.filter(({ labels }) => labels.name ?? labels.controller);
      return named.length >= 3 && named.length === alerts.length && alerts;
    });
    expect(alerts.map(({ annotations }) => annotations.summary).sort()).toEqual([
      `HelmRelease ${namespace}/held is held for its CRDs.`,
      `The cluster lacks CRD fields of HelmRelease ${namespace}/stale.`,
      'flux-crds is down in helm-controller-shard1.',
    ]);

    const { panels, templating } = JSON.parse(built.ConfigMap.data['flux-crds.json']);
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(templating.list[1].query);
    expect(await api(`label/${label}/values`, { 'match[]': series })).toEqual([
      'helm-controller',
      'helm-controller-shard1',
    ]);
    const shown = {};
    for (const { title, targets } of panels)
      for (const { expr } of targets) {
        const query = expr.replaceAll('$controller', templating.list[1].allValue).replaceAll('$__rate_interval', '1m');
        shown[title] = await until(query, async () => {
          // Rates and quantiles need traffic between two scrapes.
          if (query.includes('rate(')) await world.ask('sound');
          const { result } = await api('query', { query });
          return result.length > 0 && result.every(({ value }) => value[1] !== 'NaN') && result;
        });
      }
    const stats = panels.filter(({ type }) => type === 'stat').map(({ title }) => [title, shown[title][0].value[1]]);
    expect(Object.fromEntries(stats)).toEqual({
      'Sidecars down': '1',
      'Releases held': '1',
      'Releases outdated': '1',
      'Releases current': '1',
    });
    expect(shown['Releases that are not current'].map(({ metric }) => `${metric.name} ${metric.state}`).sort()).toEqual(
      ['held refused', 'stale outdated'],
    );
  },
);
