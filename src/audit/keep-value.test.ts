import { expect, test } from 'vitest';
import { archiveOf, chart } from '../../testing/charts.ts';
import { loadArchive } from '../chart/load.ts';
import { candidatesFor } from './keep-value.ts';

const KEEP = { 'helm.sh/resource-policy': 'keep' };
const guardedBy = (condition, kind = 'CustomResourceDefinition') => [
  `kind: ${kind}\n{{- if ${condition} }}\nhelm.sh/resource-policy: keep\n{{- end }}`,
];

test.for([
  ['no likely value', { values: { crds: { install: true }, podAnnotations: {}, annotations: {} } }, {}],
  [
    'a switch and annotations',
    { values: { crds: { annotations: {}, keep: false } } },
    { 'crds.keep': true, 'crds.annotations': KEEP },
  ],
  ['a switch that deletes', { values: { deleteCRDs: true } }, { deleteCRDs: false }],
  ['a policy', { values: { crds: { resourcePolicy: '' } } }, { 'crds.resourcePolicy': 'keep' }],
  ['a value that only a template has', { templates: ['{{ .Values.crds.annotations }}'] }, { 'crds.annotations': KEEP }],
  ['a condition with an unlikely name', { templates: guardedBy('.Values.safety.on') }, { 'safety.on': true }],
  ['a condition on another kind', { templates: guardedBy('.Values.disk.keep', 'PersistentVolumeClaim') }, {}],
  [
    'a subchart with an alias',
    {
      dependencies: [{ name: 'sub', version: '1.0.0', alias: 'operator' }],
      subcharts: [chart('sub', '1.0.0', { templates: guardedBy('.Values.crds.keep') })],
    },
    { 'operator.crds.keep': true },
  ],
])('the values to try in a chart with %s', async ([, parts, expected]) => {
  const loaded = await loadArchive(await archiveOf(chart('app', '1.0.0', parts)), 'app');
  const candidates = candidatesFor(loaded, {}).map(({ path, value }) => [path.join('.'), value]);
  expect(candidates).toEqual(Object.entries(expected));
});
