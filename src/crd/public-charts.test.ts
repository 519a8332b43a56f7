import { globSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hasRealCharts, NO_REAL_CHARTS, prometheusObjects, REAL_CHARTS, realChart } from '../../testing/charts.ts';
import { loadPath } from '../chart/load.ts';
import { parseYaml, splitDocuments } from '../chart/yaml.ts';
import { diffSchemas, mayInvalidate } from './diff.ts';
import { CEL_RULES, rootSchema } from './schema.ts';
import { celChecks } from '../validate/rules.ts';
import { newViolations } from '../validate/violations.ts';

/** Of every subchart, enabled or not. */
const crdsOf = ({ crdFiles, subcharts }) => [
  ...crdFiles
    .flatMap(({ name, data }) => splitDocuments(data, name).map((document) => parseYaml(document)))
    .filter((document) => document?.kind === 'CustomResourceDefinition'),
  ...subcharts.flatMap(crdsOf),
];

test('kube-prometheus-stack 75.7.0 to 88.5.3 names a repeated groupBy, and nothing in sound objects', async ({
  skip,
}) => {
  skip(!hasRealCharts, NO_REAL_CHARTS);
  const charts = await Promise.all(
    ['75.7.0', '88.5.3'].map(async (version) =>
      crdsOf(await loadPath(realChart('kube-prometheus-stack', version).path)),
    ),
  );
  const schemasOf = (kind) =>
    charts
      .map((crds) => crds.find(({ spec }) => spec.names.kind === kind).spec)
      .map((spec) => rootSchema(spec, spec.versions[0]));

  const schemas = schemasOf('AlertmanagerConfig');
  const violationsOf = newViolations('v1alpha1', ...schemas);
  const config = (groupBy) => ({ spec: { route: { receiver: 'null', groupBy }, receivers: [{ name: 'null' }] } });
  expect(mayInvalidate(diffSchemas('v1alpha1', ...schemas))).toBe(true);
  expect(violationsOf(config(['job', 'job']))).toEqual([
    { path: 'v1alpha1.spec.route.groupBy', rule: 'x-kubernetes-list-type set', kind: 'invalid' },
  ]);
  expect(violationsOf(config(['job', 'pod']))).toEqual([]);
  for (const stored of prometheusObjects('shop'))
    expect(newViolations('v1', ...schemasOf(stored.kind))(stored)).toEqual([]);
});

function* nodesOf(schema) {
  yield schema;
  for (const child of [...Object.values(schema.properties ?? {}), schema.items, schema.additionalProperties])
    if (typeof child === 'object') yield* nodesOf(child);
}

/** A value with every field set, down to a depth that rules reach. */
function sampleOf(schema, depth = 6) {
  if (schema.enum) return schema.enum[0];
  if (schema.type === 'array') return depth > 0 ? [sampleOf(schema.items, depth - 1)] : [];
  if (schema.type === 'string') return schema.format === 'date-time' ? '2025-01-01T00:00:00Z' : '1s';
  if (schema.type !== 'object') return schema.type === 'boolean' || 1;
  const fields = schema.properties ?? (schema.additionalProperties?.type ? { a: schema.additionalProperties } : {});
  return Object.fromEntries(Object.entries(depth > 0 ? fields : {}).map(([key, it]) => [key, sampleOf(it, depth - 1)]));
}

test('at least 95% of the CEL rules in the public charts can be evaluated', async ({ skip, annotate }) => {
  skip(!hasRealCharts, NO_REAL_CHARTS);
  const uses = new Map();
  for (const path of globSync(join(REAL_CHARTS, '*.tgz'))) {
    const versions = crdsOf(await loadPath(path)).flatMap(({ spec }) => spec.versions);
    for (const node of versions.flatMap(({ schema }) => [...nodesOf(schema.openAPIV3Schema)])) {
      for (const { rule } of node[CEL_RULES] ?? []) uses.set(rule, [...(uses.get(rule) ?? []), node]);
    }
  }
  const rules = [...uses].map(([rule, nodes]) => {
    const checks = nodes.map((node) => [celChecks(node).find(({ expression }) => expression === rule), node]);
    const applicable = checks.filter(([check]) => check);
    return { rule, verdicts: applicable.map(([check, node]) => check.passes(sampleOf(node))) };
  });
  // A rule about `oldSelf` does not run on a create, here or in the API server.
  const running = rules.filter(({ verdicts }) => verdicts.length > 0);
  const unchecked = running.filter(({ verdicts }) => verdicts.includes(undefined)).map(({ rule }) => rule);
  const evaluated = running.length - unchecked.length;
  await annotate(
    `${evaluated} of ${rules.length} distinct rules evaluated, in ${[...uses.values()].flat().length} places. ` +
      `${rules.length - running.length} do not run on a create, and ${unchecked.length} are unchecked`,
  );
  expect(evaluated / rules.length, unchecked.join('\n')).toBeGreaterThanOrEqual(0.95);
});
