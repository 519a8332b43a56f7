import { expect, test } from 'vitest';
import { archiveOf, chart } from '../../../testing/charts.ts';
import { loadArchive } from '../../chart/load.ts';
import { ManifestReader } from '../../chart/manifests.ts';
import { Renderer } from '../../chart/render/render.ts';
import { candidatesFor, findKeepValue } from './keep-value.ts';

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

const CRD = 'apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: a.example.com\n';
const KEPT = '  annotations: {helm.sh/resource-policy: keep}\n';
test.for([
  ['keeps the CRD', `${CRD}{{ if .Values.crds.keep }}${KEPT}{{ end }}`, 'crds.keep: true'],
  ['does nothing', CRD, undefined],
  ['takes the CRD out of the chart', `{{ if not .Values.crds.keep }}${CRD}{{ end }}`, undefined],
  ['is not needed', CRD + KEPT, undefined],
])('the advice if the likely value %s', async ([, template, expected]) => {
  const origin = await archiveOf(chart('app', '1.0.0', { templates: [template], values: { crds: { keep: false } } }));
  const loaded = await loadArchive(origin, 'app');
  const renderer = new Renderer({ helmBinary: 'helm' }, new ManifestReader());
  const render = (values) => renderer.render(loaded, { origin, values, releaseName: 'app', namespace: 'apps' });
  expect(await findKeepValue(loaded, {}, ['a.example.com'], render)).toBe(expected);
});
