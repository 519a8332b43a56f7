// Charts at the limits of src/chart/limits.ts, for the tests and the benchmark.
import { gzipSync, gunzipSync } from 'node:zlib';
import { archiveOf, bulk, chart, crd, yaml } from './charts.ts';

const MiB = 1024 * 1024;
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const table = (count, make) => Object.fromEntries(times(count, make));
const keys = (count, value = 1) => table(count, (i) => [`k${i}`, value]);
const app = (options) => chart('app', '1.0.0', options);
const sub = (options?) => chart('sub', '1.0.0', options);
const withValues = (text) => app({ files: { 'values.yaml': text } });
const withCrds = (count, make) => ({ files: table(count, (i) => [`crds/${i}.yaml`, make(i)]) });
const subcharts = (count, options?) => times(count, (i) => chart(`s${i}`, '1.0.0', options));
const aliases = (count, more?) => times(count, (i) => ({ name: 'sub', version: '1.0.0', alias: `a${i}`, ...more }));
const aliased = (count, options, more?) => app({ dependencies: aliases(count, more), subcharts: [sub(options)] });
const switchedOff = (count, options) =>
  app({ dependencies: aliases(count, { condition: 'up' }), subcharts: [sub(options)], values: { up: false } });
const packed = (count, archive) => app({ files: table(count, (i) => [`charts/s${i}.tgz`, archive]) });
const thing = (i, rest) => `kind: Thing\nmetadata: {name: t${i}}\n${rest}\n`;

/** A few lines that expand to about `count` thousand nodes. */
const swelling = (count) => `{a: &a [${Array(1000).fill('{}')}], b: [${Array(count).fill('*a')}]}`;

const withGlobals = (global, options?) =>
  app({
    values: { global },
    subcharts: subcharts(500, options),
    dependencies: times(500, (i) => ({ name: `s${i}`, version: '1.0.0', condition: `s${i}.enabled` })),
  });

/** CRDs of 1 MiB each as JSON. */
function largeCrds(count, more = {}) {
  const text = yaml({ ...crd('Kind0x', 'example.com', bulk(MiB)), ...more });
  return withCrds(count, (i) => text.replace(/(kind)0x/gi, `$1${i}x`));
}

const VALUES = /limit of 2000000 values/;
const SUBCHARTS = /limit of 2000 subcharts/;
const DEPENDENCIES = /limit of 1 MiB of names, versions, conditions and tags/;
const CRD_BYTES = /CRDs over the limit of 48 MiB/;
const CRD_NODES = /CRDs over the limit of 500000 nodes from YAML aliases/;
const YAML_NODES = /too much YAML.* limit is 500000 nodes/;
const YAML_TEXT = /too much YAML.* limit is 16 MiB/;

/** Each chart, with the message that refuses it. */
export const PAST_A_LIMIT = {
  globals: [() => withGlobals(keys(20_000)), VALUES],
  'nested-globals': [() => withGlobals({ a: keys(20_000) }), VALUES],
  'deep-globals': [
    () => withGlobals({ a: { b: keys(20_000) } }, { values: { global: { a: { b: { c: 1 } } } } }),
    VALUES,
  ],
  'aliased-values': [() => aliased(500, { values: keys(20_000) }), VALUES],
  'aliased-nested-values': [() => aliased(500, { values: { a: keys(20_000) } }), VALUES],
  subcharts: [() => app({ subcharts: subcharts(10_000) }), SUBCHARTS],
  'packed-subcharts': [async () => packed(10_000, await archiveOf(sub())), SUBCHARTS],
  'aliased-subcharts': [() => aliased(1900, { subcharts: subcharts(1900) }), SUBCHARTS],
  'aliased-dependencies': [() => aliased(1900, { dependencies: aliases(20_000) }), DEPENDENCIES],
  'versions-of-one-name': [
    () =>
      app({
        dependencies: aliases(1000, { version: '2.x' }),
        files: table(1000, (i) => [`charts/s${i}/Chart.yaml`, `name: sub\nversion: 1.0.${i}`]),
      }),
    DEPENDENCIES,
  ],
  conditions: [() => aliased(500, { dependencies: aliases(1, { condition: 'a,'.repeat(400_000) }) }), DEPENDENCIES],
  tags: [() => aliased(500, { dependencies: aliases(1, { tags: Array(100_000).fill('t') }) }), DEPENDENCIES],
  'long-alias': [() => aliased(1, { subcharts: subcharts(1000) }, { alias: 'a'.repeat(MiB / 2) }), DEPENDENCIES],
  'crd-bytes': [() => app(largeCrds(49)), CRD_BYTES],
  'aliased-crds': [() => aliased(1000, largeCrds(1)), CRD_BYTES],
  'aliased-indentation': [() => aliased(1000, { crds: [' '.repeat(4 * MiB)] }), CRD_BYTES],
  'tiny-documents': [() => app(withCrds(5, (n) => times(9000, (i) => thing(`${n}-${i}`, '---')).join(''))), CRD_BYTES],
  'list-items': [() => app({ crds: [`kind: List\nitems: [&a {kind: A}${',*a'.repeat(240_000)}]`] }), CRD_BYTES],
  'swelling-text': [
    () => app(withCrds(500, (i) => thing(i, `status: [&a ${'x'.repeat(10_000)}${',*a'.repeat(1000)}]`))),
    CRD_BYTES,
  ],
  'swelling-specs': [() => app(withCrds(200, (i) => thing(i, `spec: ${swelling(400)}`))), CRD_NODES],
  'swelling-statuses': [() => app(withCrds(2000, (i) => thing(i, `status: ${swelling(400)}`))), CRD_NODES],
  'dense-crds': [() => app(withCrds(40, (i) => thing(i, `spec: {a: [${'1,'.repeat(400_000)}]}`))), CRD_BYTES],
  annotations: [
    () => app(withCrds(40, (i) => `kind: Thing\nmetadata: {annotations: {a${i}: ${'x'.repeat(MiB)}}}`)),
    /CRDs over the limit of 8 MiB of metadata/,
  ],
  'dense-values': [() => withValues(`a: [${'{},'.repeat(1_500_000)}]`), YAML_NODES],
  'repeated-keys': [() => app({ subcharts: subcharts(40, { values: 'a: 1\n'.repeat(400_000) }) }), YAML_NODES],
  'empty-documents': [() => app({ subcharts: subcharts(100, { values: '#\n---\n'.repeat(9000) }) }), YAML_NODES],
  'nested-merges': [
    () => withValues(`${'{<<: '.repeat(150)}${JSON.stringify(keys(100_000))}${'}'.repeat(150)}`),
    YAML_NODES,
  ],
  'swelling-values': [() => withValues(`a: [&a ${'x'.repeat(MiB)}${',*a'.repeat(20)}]`), YAML_TEXT],
  documents: [() => withValues('a: 1\n---\n'.repeat(10_001)), /more than 10000 YAML documents/],
  files: [() => app({ files: table(50_001, (i) => [`templates/${i}`, '']) }), /limit of 50000 files/],
  'file-names': [
    () => app({ files: table(90, (i) => [`templates/${i}${'x'.repeat(MiB)}`, '']) }),
    /limit of 8 MiB of file names/,
  ],
  'chart-bytes': [
    () => app({ files: table(26, (i) => [`templates/${i}`, Buffer.alloc(4 * MiB)]) }),
    /Helm's limit of 100 MiB/,
  ],
  'packed-padding': [
    async () => packed(100, gzipSync(Buffer.concat([gunzipSync(await archiveOf(sub())), Buffer.alloc(50 * MiB)]))),
    /Helm's limit of 100 MiB/,
  ],
};

/** Each chart, with the number of objects that its enabled subcharts ship. */
export const WITHIN_THE_LIMITS = {
  'many-crds': [() => app(largeCrds(46)), 46],
  'many-objects': [() => app(largeCrds(46, { kind: 'Thing' })), 46],
  'many-globals': [() => withGlobals(keys(3500)), 0],
  'many-nodes': [() => app(withCrds(9, (i) => thing(i, `spec: {a: [${'{},'.repeat(400_000)}]}`))), 9],
  'deep-files': [
    () =>
      times(20, () => 0).reduce(
        (inner) => app({ subcharts: [inner] }),
        app({ files: table(30_000, (i) => [`a${i}`, '']) }),
      ),
    0,
  ],
  'many-packed': [async () => packed(2000, await archiveOf(sub())), 0],
  'many-values': [() => withValues(`a: ${swelling(490)}`), 0],
  'many-nulls': [
    () => app({ values: { sub: { a: keys(100_000, null) } }, subcharts: [sub({ values: { a: {} } })] }),
    0,
  ],
  'many-aliases': [() => aliased(2000, { crds: [crd('Widget', 'example.com')] }, { condition: 'a,b' }), 2000],
  'merged-documents': [() => withValues(yaml(keys(50_000)) + '---\na: 1\n'.repeat(9000)), 0],
  'long-numbers': [() => app({ subcharts: subcharts(3, { values: `a: ${'9'.repeat(5_000_000)}` }) }), 0],
  'long-comments': [() => app({ subcharts: subcharts(20, { values: '#\n'.repeat(2 * MiB) }) }), 0],
  'disabled-large-crds': [() => switchedOff(1, largeCrds(49)), 0],
  'disabled-broken-crds': [() => switchedOff(1000, { crds: [swelling(600)] }), 0],
};

/** Makes a release of each chart, and returns their names. */
export async function releaseAll(world, makers) {
  const archives = new Map();
  for (const [i, make] of makers.entries()) {
    if (!archives.has(make)) archives.set(make, await archiveOf(await make()));
    await world.release(`large${i}`, { ...app({}), archive: archives.get(make) });
  }
  return makers.map((_, i) => `large${i}`);
}
