// The public copy of kube-prometheus-stack has no templates, so this file gives it those of a usual chart.
import { entriesOf, realChart, tarball } from '../testing/charts.ts';

const NAME = 'kube-prometheus-stack';
const COMPONENTS = 12;

const HELPERS = `{{- define "stack.name" -}}{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 40 | trimSuffix "-" }}{{- end }}
{{- define "stack.labels" -}}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.Version | quote }}
{{- with .Values.commonLabels }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}`;

const template = (apiVersion, kind, i, body) => `apiVersion: ${apiVersion}
kind: ${kind}
metadata:
  name: {{ include "stack.name" . }}-${i}
  labels: {{- include "stack.labels" . | nindent 4 }}
${body}
`;

/** The five templates of one component. No kubelet runs here, so its Deployment has no replicas. */
function componentFiles(i) {
  const pod = `{metadata: {labels: {app: c${i}}}, spec: {containers: [{name: main, image: "example.com/c${i}:{{ .Chart.Version }}"}]}}`;
  const panels = Array.from({ length: 100 }, (_, id) => ({
    id,
    title: `Panel ${id}`,
    expr: `sum(rate(c${i}_${id}[5m]))`,
  }));
  const dashboard =
    i % 2 === 0
      ? `data: {{- (.Files.Glob "dashboards/${i}.*").AsConfig | nindent 2 }}`
      : `data:\n  dashboard.json: {{ .Files.Get (printf "dashboards/%d.json" ${i}) | quote }}`;
  const rules = 'rules: [{apiGroups: [""], resources: [pods], verbs: [get, list]}]';
  return [
    [`dashboards/${i}.json`, JSON.stringify({ panels }, null, 2)],
    [`templates/${i}/dashboard.yaml`, template('v1', 'ConfigMap', i, dashboard)],
    [`templates/${i}/account.yaml`, template('v1', 'ServiceAccount', i, '')],
    [`templates/${i}/role.yaml`, template('rbac.authorization.k8s.io/v1', 'Role', i, rules)],
    [
      `templates/${i}/service.yaml`,
      template('v1', 'Service', i, `spec: {selector: {app: c${i}}, ports: [{port: 80}]}`),
    ],
    [
      `templates/${i}/deployment.yaml`,
      template(
        'apps/v1',
        'Deployment',
        i,
        `spec: {replicas: 0, selector: {matchLabels: {app: c${i}}}, template: ${pod}}`,
      ),
    ],
  ];
}

/**
 * Returns the chart of `publicVersion` as `version`. The layout `crds` leaves the CRDs in `crds/` of their subchart,
 * `both` moves every other one to `templates/`, and `templates` has only those that `both` moves.
 */
export async function wholeChart(publicVersion, version, layout) {
  const entries = (await entriesOf(realChart(NAME, publicVersion).archive)).toSorted(([a], [b]) => a.localeCompare(b));
  const crds = entries.filter(([path]) => path.includes('/charts/crds/crds/'));
  const moved = layout === 'crds' ? [] : crds.filter((_, i) => i % 2 === 0);
  const removed = layout === 'templates' ? crds : moved;
  const own = [
    ['templates/_helpers.tpl', HELPERS],
    ...Array.from({ length: COMPONENTS }, (_, i) => componentFiles(i)).flat(),
    ...moved.map(([path, data]) => [
      `templates/crds/${path.split('/').at(-1)}`,
      `{{- if .Values.crds.enabled }}\n${data.toString().replaceAll('{{', '{{ "{{" }}')}\n{{- end }}\n`,
    ]),
  ];
  const kept = entries
    .filter((entry) => !removed.includes(entry))
    .map(([path, data]) => [
      path,
      path === `${NAME}/Chart.yaml` ? data.toString().replace(/^version: .*/m, `version: ${version}`) : data,
    ]);
  return {
    name: NAME,
    version,
    archive: await tarball([...kept, ...own.map(([path, data]) => [`${NAME}/${path}`, data])]),
  };
}
