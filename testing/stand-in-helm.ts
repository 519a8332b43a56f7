import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { loadAll } from 'js-yaml';
import { writeFolder, yaml } from './charts.ts';
import { RARE_GO_GC, run } from './process.ts';
import { digestOf } from './servers.ts';
import { FIELD_MANAGER, startManagerRelay } from './stand-in-relay.ts';
import { condition } from './stand-in-sources.ts';

const MAX_HISTORY = 5;

/** Keeps the snapshots down to the one that a rollback would return to. */
export function truncated(history) {
  const previous = history.findIndex(({ status }, i) => i > 0 && ['deployed', 'superseded'].includes(status));
  return history.slice(0, previous < 0 ? MAX_HISTORY : previous + 1);
}

/** The fields of spec.postRenderers, in an order that agrees with each of Go's structs. */
const POST_RENDERER_FIELDS = [
  ...['kustomize', 'patches', 'images', 'patch', 'target'],
  ...['group', 'version', 'kind', 'namespace', 'name', 'annotationSelector', 'labelSelector'],
  ...['newName', 'newTag', 'digest'],
];

/** The digest of what Go's JSON encoder writes: no empty optional field, HTML escaped, and a newline at the end. */
export function postRenderersDigest({ postRenderers }) {
  if (!postRenderers) return undefined;
  const ordered = JSON.parse(JSON.stringify(postRenderers, POST_RENDERER_FIELDS));
  const withoutEmpty = (key, value) => (key && key !== 'patch' && value.length === 0 ? undefined : value);
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return digestOf(`${JSON.stringify(ordered, withoutEmpty).replace(/[<>&\u2028\u2029]/g, escaped)}\n`);
}

/** Helm's flags for what helm-controller's post-renderers do: spec.postRenderers in order, and then the origin labels. */
function postRendererFlags(folder, { name, namespace }, { postRenderers = [] }) {
  const pairs = { 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': namespace };
  const kustomizations = [...postRenderers.flatMap(({ kustomize }) => kustomize ?? []), { labels: [{ pairs }] }];
  const folders = kustomizations.map((fields, i) =>
    writeFolder(join(folder, `post-renderer-${i}`), {
      'kustomization.yaml': JSON.stringify({ resources: ['rendered.yaml'], ...fields }),
    }),
  );
  return ['--post-renderer=flux', ...folders.map((path) => `--post-renderer-args=${path}`)];
}

const isMap = (value) => value?.constructor === Object;
const merge = (base, over) =>
  isMap(base) && isMap(over)
    ? { ...base, ...Object.fromEntries(Object.entries(over).map(([key, value]) => [key, merge(base[key], value)])) }
    : over;

/** helm-controller's Helm actions, done by the real helm. A release's target and storage are its own namespace. */
export async function startHelmActions({ kube, namespace, folder }) {
  const plugin = {
    apiVersion: 'v1',
    type: 'postrenderer/v1',
    name: 'flux',
    version: '1.0.0',
    runtime: 'subprocess',
    runtimeConfig: {
      platformCommand: [{ command: join(import.meta.dirname, 'stand-in-post-renderer.sh') }],
    },
  };
  writeFolder(folder, { 'plugins/flux/plugin.yaml': yaml(plugin) });
  const relay = await startManagerRelay(kube, folder);
  const helm = (args, input?) =>
    run('helm', [...args, `--namespace=${namespace}`], {
      input,
      env: {
        ...RARE_GO_GC,
        KUBECONFIG: relay.kubeconfig,
        HOME: folder,
        KUBECACHEDIR: join(folder, `cache-${Math.random()}`),
        HELM_PLUGINS: join(folder, 'plugins'),
      },
    });

  /** The history as Helm's storage has it after an action. One that fails early stores nothing. */
  async function observed(history, snapshot) {
    const selector = encodeURIComponent(`owner=helm,name=${snapshot.name}`);
    const secrets = await kube.list(`/api/v1/namespaces/${namespace}/secrets?labelSelector=${selector}`);
    const states = new Map(secrets.map(({ metadata: { labels } }) => [Number(labels.version), labels.status]));
    const version = Math.max(0, ...states.keys());
    const added = version > (history[0]?.version ?? 0) ? [{ ...snapshot, version }] : [];
    return [...added, ...history].map((entry) => ({ ...entry, status: states.get(entry.version) ?? entry.status }));
  }

  /** A snapshot's digest is of the values that Helm stored, so it covers those that were preserved. */
  async function storedDigest(name, values) {
    const stored = JSON.parse((await helm(['get', 'values', name, '--output=json'])).stdout) ?? {};
    const given = loadAll(values).filter(Boolean).reduce(merge, {});
    return digestOf(isDeepStrictEqual(stored, given) ? values : JSON.stringify(stored));
  }

  /** Installs or upgrades, and rolls back if the spec asks for it. Returns the history and the conditions. */
  async function release({ metadata, spec, status = {} }, archive, values, snapshot) {
    const { name } = snapshot;
    const own = writeFolder(join(folder, 'releases', metadata.name), { 'chart.tgz': archive });
    const serverSide = `--server-side=${spec.install.serverSideApply ?? true}`;
    // helm-controller forces conflicts and ownership. Where the sidecar promises that neither is needed, we do not.
    const force = spec.install.disableTakeOwnership
      ? []
      : ['--take-ownership', ...(spec.install.serverSideApply === false ? [] : ['--force-conflicts'])];
    const postRenderer = gunzipSync(archive).includes('/templates/') ? postRendererFlags(own, metadata, spec) : [];
    const crds = spec.install.crds === 'Skip' ? ['--skip-crds'] : [];
    const { preserveValues, remediation } = spec.upgrade;
    const args = [
      'upgrade',
      '--install',
      name,
      join(own, 'chart.tgz'),
      '--values=-',
      preserveValues ? '--reuse-values' : '--reset-values',
      '--disable-openapi-validation',
      serverSide,
      ...crds,
      ...force,
      ...postRenderer,
    ];
    const before = status.history ?? [];
    const result = await helm(args, values);
    const preserved = preserveValues && result.code === 0 && { configDigest: await storedDigest(name, values) };
    const history = await observed(before, { ...snapshot, ...preserved });
    if (result.code === 0) return { history: truncated(history), conditions: [condition('True', 'Succeeded')] };

    const stalled = condition('True', 'RetriesExceeded', 'Failed after 1 attempt(s)', 'Stalled');
    const deployed = before.find(({ status: state }) => state === 'deployed');
    const failed = condition(
      'False',
      deployed ? 'UpgradeFailed' : 'InstallFailed',
      result.stderr.replace(/^level=.*\n/gm, ''),
    );
    if (history.length === before.length) {
      // helm-controller counts no failure that left the storage alone, and goes on trying.
      const retrying = condition('True', 'ProgressingWithRetry', result.stderr, 'Reconciling');
      return { conditions: [retrying, failed] };
    }
    if (!deployed || !remediation) return { history, conditions: [stalled, failed] };
    const rollback = await helm(['rollback', name, `${deployed.version}`, serverSide, ...force.slice(1)]);
    const outcome = condition('False', rollback.code === 0 ? 'RollbackSucceeded' : 'RollbackFailed', rollback.stderr);
    return {
      history: await observed(truncated(history), deployed),
      conditions: [stalled, outcome, { ...failed, type: 'Released' }],
    };
  }

  async function correctDrift(name) {
    const { stdout } = await helm(['get', 'manifest', name]);
    const flags = ['--server-side', '--force-conflicts', `--field-manager=${FIELD_MANAGER}`];
    await kube.kubectl(['apply', '-n', namespace, ...flags, '-f', '-'], stdout);
  }

  async function uninstall(name, timeout = '1m') {
    const { code, stderr } = await helm(['uninstall', name, '--ignore-not-found', '--wait', `--timeout=${timeout}`]);
    // Helm removes its record even if it has waited in vain for an object to go, and helm-controller goes by the record.
    if (code !== 0 && (await helm(['status', name])).code === 0) throw new Error(stderr);
  }

  return { release, correctDrift, uninstall, stop: relay.stop };
}
