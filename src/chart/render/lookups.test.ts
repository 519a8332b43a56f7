import { expect, test } from 'vitest';
import { lookupFinder } from './lookups.ts';

const call = (name) => `lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" ${name}`;
const chartOf = (files, subcharts = []) => ({
  subcharts,
  templates: Object.entries(files).map(([name, text]) => ({ name: `templates/${name}`, data: Buffer.from(text) })),
});

test.for([
  ['its name', `{{ if not (${call('"widgets.example.com"')}) }}`, true],
  ['a computed name', `{{- $found := ${call('(printf "%s.example.com" $plural)')} -}}`, true],
  ['a variable, over lines', `{{ ${call('$name').replaceAll(' ', '\r\n ')}}}`, true],
  ['all CRDs', `{{ range (${call('""')}).items }}`, true],
  ['it through named templates', '{{ if include "outer" . }}', true],
  ['another CRD', `{{ if ${call('"gadgets.example.com"')} }}`, false],
  ['a Secret', '{{ lookup "v1" "Secret" .Release.Namespace "ca" }}\nkind: CustomResourceDefinition', false],
  ['nothing, beside templates that do', '{{ include "labels" . }} description: a lookup', false],
])('a template that looks up %s', ([, text, expected]) => {
  const helpers = `{{ define "inner" }}{{ ${call('.name')} }}{{ end }}{{- define "labels" -}}{{ include "labels" . }}{{ end }}`;
  const library = chartOf({ '_lib.tpl': '{{ define "outer" }}{{ include "inner" . }}{{ end }}' });
  const finder = lookupFinder(chartOf({ 'crd.yaml': text, '_helpers.tpl': helpers }, [library]));
  expect(finder('templates/crd.yaml', 'widgets.example.com')).toBe(expected);
});
