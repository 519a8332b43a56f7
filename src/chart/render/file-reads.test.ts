import { expect, test } from 'vitest';
import { archiveOf, chart, crd, NOTE, yaml } from '../../../testing/charts.ts';
import { loadArchive } from '../load.ts';
import { mayTemplateCrds } from './rendered.ts';

const WIDGETS = yaml(crd('Widget', 'example.com'));
const inSubchart = { subcharts: [chart('crds', '1.0.0', { crds: [WIDGETS] })] };
const inFiles = { files: { 'files/widgets.yaml': WIDGETS, 'dashboards/a.json': '{}' } };
const ANY_FILE = '{{ .Files.Get .Values.path }}';

test.for([
  ['a dashboard', '{{ .Files.Get "dashboards/a.json" }}', inFiles, false],
  ['dashboards by a glob', '{{ (.Files.Glob "dashboards/*").AsConfig }}', inFiles, false],
  ['any file, and the CRDs are in a subchart', ANY_FILE, inSubchart, false],
  ['any file, and none has a CRD', ANY_FILE, {}, false],
  ['the file of a CRD', '{{ $.Files.Get "files/widgets.yaml" }}', inFiles, true],
  ['files by a glob', '{{ range $path, $_ := .Files.Glob "**.yaml" }}{{ end }}', inFiles, true],
  ['any file, and one has a CRD', ANY_FILE, inFiles, true],
  ['any file, and the chart has crds/', ANY_FILE, { crds: [WIDGETS] }, true],
  ['all files', '{{ range .Files }}{{ end }}', inFiles, true],
  ["a subchart's files", '{{ .Subcharts.crds.Files.Glob "crds/*" }}', inSubchart, true],
  ['any file in a named template', `{{ define "all" }}${ANY_FILE}{{ end }}`, inSubchart, true],
  ['a file in base64', '{{ .Files.Get "blob" | b64dec }}', { files: { blob: btoa(WIDGETS) } }, true],
  ['a file through its values', NOTE, { ...inFiles, values: { extra: '{{ .Files.Get "files/widgets.yaml" }}' } }, true],
])('a chart whose template reads %s', async ([, template, options, isRendered]) => {
  const archive = await archiveOf(chart('app', '1.0.0', { templates: [template], ...options }));
  expect(mayTemplateCrds(await loadArchive(archive, 'app'), {})).toBe(isRendered);
});
