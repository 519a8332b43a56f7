// Builds Flux with the sidecar as each installer would.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { expect } from 'vitest';
import { writeFolder, yaml } from './charts.ts';
import { fluxManifests } from './cluster.ts';
import { must, ROOT } from './process.ts';

/** A folder with checkouts of flux-operator, helm-charts (of fluxcd-community) and flux2-monitoring-example. */
export const SOURCES = process.env.FLUX_SOURCES_DIR;

export const shipped = (path) => readFileSync(join(ROOT, path), 'utf8');
export const isHelmController = ({ kind, metadata }) =>
  kind === 'Deployment' && metadata.name.startsWith('helm-controller');

/** The first block of code in docs/install.md after this heading. */
export const documented = (heading) =>
  new RegExp(`^#+ ${heading}\\n[^]*?^\`\`\`\\w+\\n([^]*?)^\`\`\``, 'm').exec(shipped('docs/install.md'))[1];

export const jsonPatch = (target, ...operations) => ({ target, patch: yaml(operations) });
export const HELM_CONTROLLER = { kind: 'Deployment', name: 'helm-controller' };
const MANAGER = '/spec/template/spec/containers/0';

let exported;
/** Flux without its CRDs, which would only slow each build down. */
async function components() {
  exported ??= loadAll(await fluxManifests()).filter((object) => object && object.kind !== 'CustomResourceDefinition');
  return exported;
}

export async function kustomize(folder, kustomization) {
  writeFolder(folder, { 'kustomization.yaml': yaml(kustomization) });
  return loadAll(await must('kustomize', ['build', '--load-restrictor=LoadRestrictionsNone', folder]));
}

/** Builds a flux-system folder that has `gotk-components.yaml`, `gotk-sync.yaml` and, if wanted, a `shard1`. */
export async function bootstrap(folder, kustomization) {
  cpSync(join(ROOT, 'kustomize'), join(folder, 'kustomize'), { recursive: true });
  const objects = await components();
  const app = (path) => ({ op: 'replace', path: `${path}/app`, value: 'helm-controller-shard1' });
  const selector = '--watch-label-selector=sharding.fluxcd.io/key=shard1';
  writeFolder(folder, {
    'gotk-components.yaml': objects.map(yaml).join('---\n'),
    'gotk-sync.yaml': shipped('kustomize/example/clusters/production/flux-system/gotk-sync.yaml'),
    'shard1/controller.yaml': yaml(objects.find(isHelmController)),
    'shard1/kustomization.yaml': yaml({
      resources: ['controller.yaml'],
      nameSuffix: '-shard1',
      patches: [
        jsonPatch(HELM_CONTROLLER, app('/spec/selector/matchLabels'), app('/spec/template/metadata/labels'), {
          op: 'add',
          path: `${MANAGER}/args/-`,
          value: selector,
        }),
      ],
    }),
  });
  return kustomize(folder, kustomization);
}

export const SHARDED = ['gotk-components.yaml', 'gotk-sync.yaml', 'shard1'];
export const shardedBootstrap = (folder) =>
  bootstrap(folder, { resources: SHARDED, components: ['kustomize/sidecar'] });

/** Flux Operator's own manifests, shards and profiles, and then a FluxInstance's patches. */
export function realOperator(folder, { version, profiles, patches }) {
  const read = (path) => readFileSync(join(SOURCES, 'flux-operator', path), 'utf8');
  const constant = (file, name) => new RegExp(`${name} = \`([^\`]*)\``).exec(read(`internal/builder/${file}.go`))[1];
  const golden = (name) => read(`internal/builder/testdata/v2.6.0-golden/${name}.kustomization.yaml`);
  cpSync(join(SOURCES, 'flux-operator/config/data/flux', version), folder, { recursive: true });
  const generated = {
    'namespace.yaml': 'namespaceTmpl',
    'labels.yaml': 'labelsTmpl',
    'annotations.yaml': 'annotationsTmpl',
  };
  for (const [file, name] of Object.entries(generated))
    writeFolder(folder, { [file]: constant('templates', name).replace(/{{\.\w+}}/g, 'flux-system') });
  const base = load(golden('sharding'));
  const shard = load(golden('shard1'));
  writeFolder(folder, { 'shard1/kustomization.yaml': yaml({ ...shard, resources: ['../helm-controller.yaml'] }) });
  return kustomize(folder, {
    ...base,
    resources: ['namespace.yaml', 'rbac.yaml', 'helm-controller.yaml', 'shard1'],
    patches: [
      ...base.patches.filter(({ path }) => !path),
      ...profiles.flatMap((name) => load(constant('profiles', name).replaceAll('%s', 'default'))),
      ...patches,
    ],
  });
}

/** A chart that takes the values that we set where the community chart takes them, and has no cluster-admin. */
export async function smallChart(folder) {
  const objects = structuredClone(await components());
  const { metadata, spec } = objects.find(isHelmController).spec.template;
  metadata.labels = { app: 'helm-controller', 'MAP.labels': '' };
  spec.initContainers = ['LIST.initContainers'];
  spec.containers[0].env.push('LIST.extraEnv');
  const args = spec.containers[0].args.filter((arg) => !arg.startsWith('--events-addr'));
  spec.containers[0].args = [...args, '--default-service-account=default'];
  spec.volumes.push('LIST.volumes');
  const binding = objects.find(({ metadata }) => metadata.name.startsWith('cluster-reconciler'));
  binding.roleRef.name = binding.metadata.name = 'impersonator';
  const rules = [{ apiGroups: [''], resources: ['serviceaccounts'], verbs: ['impersonate'] }];
  objects.push({ apiVersion: binding.apiVersion, kind: 'ClusterRole', metadata: binding.metadata, rules });
  const template = objects
    .filter(({ kind }) => kind !== 'Namespace')
    .map(yaml)
    .join('---\n')
    .replaceAll('namespace: flux-system', 'namespace: {{ .Release.Namespace }}')
    .replace(
      /^( *)(?:- LIST|MAP)\.(\w+).*/gm,
      (_, indent, key) => `{{ toYaml .Values.helmController.${key} | indent ${indent.length} }}`,
    );
  return writeFolder(folder, {
    'Chart.yaml': yaml({ apiVersion: 'v2', name: 'flux', version: '1.0.0' }),
    'templates/flux.yaml': template,
    'templates/more.yaml': '{{ range .Values.extraObjects }}\n---\n{{ tpl (toYaml .) $ }}\n{{ end }}',
  });
}

export async function helmTemplate(chart, namespace, ...values) {
  const args = ['template', 'flux', chart, `--namespace=${namespace}`, '--no-hooks', '--set=installCRDs=false'];
  const ours = `--values=${join(ROOT, 'config/helm-chart/values.yaml')}`;
  return loadAll(await must('helm', [...args, ours, ...values.map((value) => `--set=${value}`)])).filter(Boolean);
}

export const apply = (kube, objects, namespace?) =>
  kube.kubectl(
    ['apply', '--server-side', '--validate=strict', ...(namespace ? ['-n', namespace] : []), '-f', '-'],
    objects.map(yaml).join('---\n'),
  );

export const gateVariables = ({ containers }) => containers[0].env.filter(({ name }) => name.endsWith('_LOCALHOST'));

/** Returns the spec of a Deployment's pod, once the API server has admitted it at the restricted level. */
export async function admitted(kube, deployment) {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'restricted', labels } });
  const metadata = { name: 'trial', namespace: 'restricted' };
  const spec = { ...deployment.spec.template.spec, priorityClassName: undefined };
  const create = (more) =>
    kube.create({ apiVersion: 'v1', kind: 'Pod', metadata, spec: { ...spec, ...more } }, '?dryRun=All');
  await expect(create({ hostPID: true })).rejects.toThrow(/PodSecurity/);
  return (await create({})).spec;
}
