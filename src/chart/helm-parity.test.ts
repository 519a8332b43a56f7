import { readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  archiveOf,
  chart,
  crd,
  hasRealCharts,
  NO_REAL_CHARTS,
  REAL_CHARTS,
  writeFolder,
  yaml,
} from '../../testing/charts.ts';
import { run, scratch } from '../../testing/process.ts';
import { selectCrds, shippedInCrds } from './collect.ts';
import { missingDependencies } from './dependencies.ts';
import { parseExclusion } from './exclusion.ts';
import { loadPath } from './load.ts';
import { ManifestReader } from './manifests.ts';

const reader = new ManifestReader();
const entriesOf = async (path, values) =>
  selectCrds(await shippedInCrds(await loadPath(path), values, reader), parseExclusion(''));

/** Each enabled copy of a CRD, by us and by the real helm, so that a wrong alias shows too. */
async function bothAnswers(files, values, prepare = () => {}) {
  const root = scratch();
  try {
    const folder = writeFolder(join(root, 'chart'), files);
    prepare(folder);
    const helm = await run('helm', ['template', folder, '--include-crds', '--values=-'], {
      input: JSON.stringify(values),
    });
    const ours = async () => {
      if (missingDependencies(await loadPath(folder)).length > 0) return 'error';
      return (await entriesOf(folder, values))
        .flatMap(({ status, manifest }) => (status === 'disabled' ? [] : [manifest.name]))
        .sort();
    };
    const names = [...helm.stdout.matchAll(/^ {2}name: (\S+)$/gm)].map(([, name]) => name).sort();
    return [await ours().catch(() => 'error'), helm.code === 0 ? names : 'error', helm.stderr];
  } finally {
    rmSync(root, { recursive: true });
  }
}

const SEED = Number(process.env.SEED ?? 20_260_101);
const RUNS = Number(process.env.RUNS ?? 150);

const oneOf = (...items) => fc.constantFrom(...items);
const maybe = (arbitrary, freq = 2) => fc.option(arbitrary, { nil: undefined, freq });
const NAMES = ['a', 'b', 'x'];
const flag = oneOf(true, false, false, false, null, 'false', 0, {});
const section = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const valuesOf = (depth) =>
  section({
    enabled: flag,
    feature: fc.oneof(section({ up: flag }), fc.constant(null)),
    tags: section({ t1: flag, t2: flag }),
    global: section({ up: flag, deep: section({ up: flag, more: section({ up: flag }) }) }),
    ...(depth > 0 && Object.fromEntries(NAMES.map((name) => [name, fc.option(valuesOf(depth - 1), { freq: 30 })]))),
  });
const condition = fc.oneof(
  fc
    .tuple(oneOf(...NAMES), oneOf('enabled', 'enabled', 'feature.up', 'global.up', 'global.deep.more.up', 'a.enabled'))
    .map((path) => path.join('.')),
  oneOf('enabled', 'feature.up', 'global.up', 'global.deep.up', 'global.deep.more.up', ' enabled', 'missing', ''),
);
const dependency = fc.record({
  version: oneOf('1.0.0', '1.0.0', '*', '^1', '>=0.0.0-0', '2.x', undefined),
  condition: maybe(
    fc.array(condition, { minLength: 1, maxLength: 3 }).map((paths) => paths.join(',')),
    5,
  ),
  tags: maybe(fc.subarray(['t1', 't2'])),
});
const tree = (depth) =>
  fc.record({
    values: valuesOf(Math.min(depth, 2)),
    version: oneOf('1.0.0', '1.0.0', '1.0.0', '1.2.0-rc.1'),
    packed: fc.boolean(),
    declaredIn: oneOf('Chart.yaml', 'Chart.yaml', 'Chart.yaml', 'requirements.yaml', 'both', 'none'),
    children:
      depth === 0
        ? fc.constant([])
        : fc.array(fc.record({ node: tree(depth - 1), plain: maybe(dependency, 4), aliased: maybe(dependency) }), {
            maxLength: 2,
            minLength: depth > 1 ? 1 : 0,
          }),
  });

async function filesOf({ values, version, declaredIn, children }, name, id) {
  const dependencies = children.flatMap(({ plain, aliased }, i) => [
    ...(plain ? [{ name: NAMES[i], ...plain }] : []),
    ...(aliased && i === 0 ? [{ name: NAMES[i], alias: 'x', ...aliased }] : []),
  ]);
  const inChart = {
    'Chart.yaml': dependencies,
    both: dependencies.toReversed().map((entry) => ({ ...entry, condition: 'enabled' })),
  }[declaredIn];
  const { files } = chart(name, version, { values, dependencies: inChart, crds: [crd('Thing', `${id}.example.com`)] });
  if (declaredIn === 'requirements.yaml' || declaredIn === 'both') files['requirements.yaml'] = yaml({ dependencies });
  for (const [i, { node }] of children.entries()) {
    const child = await filesOf(node, NAMES[i], id + NAMES[i]);
    if (node.packed) files[`charts/${NAMES[i]}-1.tgz`] = await archiveOf({ name: NAMES[i], files: child });
    else for (const [path, data] of Object.entries(child)) files[`charts/${NAMES[i]}/${path}`] = data;
  }
  return files;
}

test('random chart trees get the CRDs that helm template --include-crds prints', async () => {
  let answered = 0;
  const property = fc.asyncProperty(tree(3), valuesOf(3), async (root, values) => {
    const files = await filesOf(root, 'root', 'r');
    let [ours, helms, stderr] = await bothAnswers(files, values);
    // For a few trees with aliases, Helm's own answer changes from run to run. Ours must be one of them.
    for (let i = 0; i < 12 && String(ours) !== String(helms); i++)
      [ours, helms, stderr] = await bothAnswers(files, values);
    // Helm can also trip over a subchart's null section after it has chosen the subcharts, and then has no answer.
    if (/type mismatch on \w: %!t\(<nil>\)/.test(stderr)) return;
    expect(ours).toEqual(helms);
    if (helms !== 'error') answered++;
  });
  await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
  expect(answered).toBeGreaterThan(RUNS / 3);
});

test('random version ranges match what they match in the real helm', async () => {
  const part = oneOf('0', '1', '2', '1', 'x', '*');
  const bound = fc
    .tuple(oneOf('', '', 'v'), fc.array(part, { minLength: 1, maxLength: 3 }), oneOf('', '', '', '-0', '-rc.1', '+b'))
    .map(([v, parts, suffix]) => v + parts.join('.') + suffix);
  const term = fc
    .tuple(oneOf('', '=', '!=', '>', '<', '>=', '=>', '<=', '=<', '~', '~>', '^'), oneOf('', ' '), bound)
    .map((parts) => parts.join(''));
  const range = fc.oneof(
    term,
    term,
    fc.tuple(term, oneOf(' ', ',', ', ', ' || '), term).map((parts) => parts.join('')),
    fc.tuple(bound, bound).map((pair) => pair.join(' - ')),
    oneOf('', 'latest', '1.0.0,', '1.0.0 ||'),
  );
  for (const [i, version] of [
    '0.0.0',
    '0.0.2',
    '0.1.1',
    '1.0.0',
    '1.1.2',
    'v2.1',
    '1.1.0-rc.1',
    '2.0.0-0+b',
  ].entries()) {
    // An alias appears only if its range matches.
    const ranges = await fc.sample(range, { seed: SEED + i, numRuns: 2 * RUNS });
    const dependencies = ranges.map((text, n) => ({ name: 'sub', alias: `r${n}`, version: text }));
    const subchart = chart('sub', version, {
      crds: [crd('Thing', 'example.com')],
      templates: ['alias: {{ .Chart.Name }}'],
    });
    const folder = writeFolder(scratch(), chart('root', '1.0.0', { dependencies, subcharts: [subchart] }).files);
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const helms = [...(await run('helm', ['template', folder])).stdout.matchAll(/^alias: r(\d+)/gm)].map(
      ([, n]) => ranges[n],
    );
    const ours = (await entriesOf(folder, {})).map((entry) => ranges[entry.chart.slice('root/r'.length)]);
    expect(helms.length).toBeGreaterThan(0);
    expect(ours.sort(), version).toEqual(helms.sort());
  }
});

describe('a folder is read as the real helm reads it', () => {
  const paths = [
    'crds/a.yaml',
    'crds/b.YML',
    'crds/.c.yaml',
    'crds/old/d.yaml',
    'crds/e (1).yaml',
    'crds/f.txt',
    'charts/sub/crds/g.yaml',
    'charts/_off/crds/h.yaml',
  ];
  const files = {
    ...chart('root', '1.0.0', { subcharts: [chart('sub', '1.0.0', { files: { '.helmignore': 'crds/' } })] }).files,
    ...Object.fromEntries(paths.map((path, i) => [path, yaml(crd(`K${i}`, 'example.com'))])),
  };

  test.for([
    '',
    'a.yaml',
    '\uFEFF# note\r\n old/ \r\n',
    'a.yaml/',
    '/crds/*.yaml',
    'crds/[a-b].*',
    '[^a].yaml',
    '.*',
    'e (1).yaml',
    '{a,d}.yaml',
    '?.YML',
    'crds/',
    '/crds',
    'charts/*/crds',
    '!*.yaml',
    '**/a.yaml',
  ])('.helmignore %j', async (rules) => {
    const [ours, helms] = await bothAnswers({ ...files, '.helmignore': rules }, {});
    expect(ours).toEqual(helms);
  });

  test('symlinks are followed', async () => {
    const outside = { '../elsewhere/i.yaml': yaml(crd('Linked', 'example.com')) };
    const [ours, helms] = await bothAnswers({ ...files, ...outside }, {}, (folder) => {
      symlinkSync('../../elsewhere', join(folder, 'crds/folder'));
      symlinkSync('a.yaml', join(folder, 'crds/file.yaml'));
    });
    expect(ours).toEqual(helms);
    expect(ours).toContain('linkeds.example.com');
  });
});

test('the public charts get the CRDs of cases.json', async ({ skip }) => {
  skip(!hasRealCharts, NO_REAL_CHARTS);
  const cases = JSON.parse(readFileSync(join(REAL_CHARTS, 'cases.json'), 'utf8'));
  for (const { name, chart: archive, values, crds, other } of cases) {
    const entries = await entriesOf(join(REAL_CHARTS, archive), values);
    const having = (wanted) => entries.filter(({ status }) => status === wanted).map(({ manifest }) => manifest);
    expect(
      having('included')
        .map((manifest) => manifest.name)
        .sort(),
      name,
    ).toEqual(crds);
    expect(
      having('other-kind')
        .map((manifest) => `${manifest.kind}/${manifest.name}`)
        .sort(),
      name,
    ).toEqual(other);
  }
  expect(cases.length).toBeGreaterThan(0);
});
