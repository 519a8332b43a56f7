import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { writeFolder, yaml } from './charts.ts';
import { pathOf } from './kube.ts';
import { run } from './process.ts';
import { digestOf } from './servers.ts';
import { askGate } from './sidecar.ts';

const SOURCE = 'source.toolkit.fluxcd.io/v1';

export const condition = (status, reason, message = '') => ({
  type: 'Ready',
  status,
  reason,
  message,
  lastTransitionTime: new Date().toISOString(),
});

/** Gives a source the status that source-controller would. */
export function setArtifact(kube, source, { url, digest, revision }) {
  const artifact = {
    url,
    digest,
    revision,
    path: new URL(url).pathname.slice(1),
    lastUpdateTime: new Date().toISOString(),
  };
  const generation = source.kind === 'ExternalArtifact' ? {} : { observedGeneration: source.metadata.generation };
  return kube.patch(`${pathOf(source)}/status`, {
    status: { ...generation, artifact, conditions: [condition('True', 'Succeeded')] },
  });
}

/**
 * Plays source-controller and helm-controller for one namespace, with the real helm. Once the gate has turned it away
 * it never tries again by itself, so a release that goes on proves a wake-up.
 */
export function startStandIn({ kube, namespace, files, gatePort, folder }) {
  const seen = new Map();
  const busy = new Map();
  const log = [];
  let stopped = false;
  const plugin = {
    apiVersion: 'v1',
    type: 'postrenderer/v1',
    name: 'origin',
    version: '1.0.0',
    runtime: 'subprocess',
    runtimeConfig: {
      platformCommand: [{ command: process.execPath, args: [join(import.meta.dirname, 'origin-labels.ts')] }],
    },
  };
  writeFolder(folder, { 'plugins/origin/plugin.yaml': yaml(plugin) });
  // Helm takes its field manager from the name that it is called by.
  const helm = (args, input?) =>
    run('helm', [...args, `--namespace=${namespace}`], {
      input,
      argv0: 'helm-controller',
      env: {
        KUBECONFIG: kube.kubeconfig,
        HOME: folder,
        KUBECACHEDIR: join(folder, `cache-${Math.random()}`),
        HELM_PLUGINS: join(folder, 'plugins'),
      },
    });

  async function sourceOf({ metadata, spec }) {
    const name = spec.chartRef?.name ?? `${namespace}-${metadata.name}`;
    const object = { apiVersion: SOURCE, kind: 'HelmChart', metadata: { namespace, name } };
    let source = await kube.get(pathOf(object));
    if (
      spec.chart &&
      (source?.spec.version !== spec.chart.spec.version || source.spec.chart !== spec.chart.spec.chart)
    ) {
      source = await kube.apply({ ...object, spec: { ...spec.chart.spec, interval: '1h' } });
    }
    if (!source || source.status?.observedGeneration === source.metadata.generation) return source;
    const { chart, version } = source.spec;
    const archive = files.chart(chart, version);
    const url = files.put(`/helmchart/${namespace}/${name}/${chart}-${version}.tgz`, archive);
    return setArtifact(kube, source, { url, digest: digestOf(archive), revision: version });
  }

  async function download(url) {
    const answer = gatePort ? await askGate(gatePort, url) : { status: 307, location: url };
    if (answer.status === 307) return { archive: Buffer.from(await (await fetch(answer.location)).arrayBuffer()) };
    if (answer.status === 404) return { refusal: 'Source not ready: artifact not found' };
    return { refusal: `Could not load chart: failed to download chart (status: ${answer.status} ${answer.phrase})` };
  }

  async function act(release, archive, values, snapshot) {
    const { metadata, spec, status = {} } = release;
    const { name } = metadata;
    const history = status.history ?? [];
    const path = join(folder, `${name}.tgz`);
    writeFileSync(path, archive);
    const serverSide = `--server-side=${spec.install.serverSideApply ?? true}`;
    // helm-controller forces conflicts and ownership. Where the sidecar promises that neither is needed, we do not.
    const force = spec.install.disableTakeOwnership
      ? []
      : ['--take-ownership', ...(spec.install.serverSideApply === false ? [] : ['--force-conflicts'])];
    const labels = gunzipSync(archive).includes('/templates/')
      ? ['--post-renderer=origin', `--post-renderer-args=${namespace},${name}`]
      : [];
    const crds = spec.install.crds === 'Skip' ? ['--skip-crds'] : [];
    const args = [
      'upgrade',
      '--install',
      name,
      path,
      '--values=-',
      '--disable-openapi-validation',
      serverSide,
      ...crds,
      ...force,
      ...labels,
    ];
    const result = await helm(args, values);
    const entry = (offset, state, base = snapshot) => ({
      ...base,
      version: (history[0]?.version ?? 0) + offset,
      status: state,
    });
    if (result.code === 0) return { history: [entry(1, 'deployed')], conditions: [condition('True', 'Succeeded')] };

    const deployed = history.find(({ status: state }) => state === 'deployed');
    const failed = condition('False', deployed ? 'UpgradeFailed' : 'InstallFailed', result.stderr);
    if (!deployed || !spec.upgrade.remediation)
      return { history: deployed ? [entry(1, 'failed'), ...history] : null, conditions: [failed] };
    const rollback = await helm(['rollback', name, serverSide, ...force.slice(1)]);
    const outcome = condition('False', rollback.code === 0 ? 'RollbackSucceeded' : 'RollbackFailed', rollback.stderr);
    return { history: [entry(2, 'deployed', deployed), entry(1, 'failed')], conditions: [outcome] };
  }

  async function reconcile(release, { spec: { chart }, status: { artifact } }) {
    const { metadata, spec, status = {} } = release;
    const setStatus = (fields) => kube.patch(`${pathOf(release)}/status`, { status: fields });
    const handled = { lastHandledReconcileAt: metadata.annotations?.['reconcile.fluxcd.io/requestedAt'] };
    const referenced = await Promise.all(
      (spec.valuesFrom ?? []).map(({ name }) => kube.get(`/api/v1/namespaces/${namespace}/configmaps/${name}`)),
    );
    const values = [...referenced.map(({ data }) => data['values.yaml']), JSON.stringify(spec.values ?? {})].join(
      '\n---\n',
    );

    const { archive, refusal } = await download(artifact.url);
    if (refusal) return setStatus({ ...handled, conditions: [condition('False', 'ArtifactFailed', refusal)] });
    const configDigest = digestOf(values);
    const attempt = {
      lastAttemptedGeneration: metadata.generation,
      lastAttemptedRevision: artifact.revision,
      lastAttemptedConfigDigest: configDigest,
    };
    const done = { ...handled, ...attempt, observedGeneration: metadata.generation };
    const [latest] = status.history ?? [];
    if (
      latest?.status === 'deployed' &&
      latest.chartVersion === artifact.revision &&
      latest.configDigest === configDigest
    ) {
      if (spec.driftDetection) {
        const { stdout } = await helm(['get', 'manifest', metadata.name]);
        await kube.kubectl(
          [
            'apply',
            '-n',
            namespace,
            '--server-side',
            '--force-conflicts',
            '--field-manager=helm-controller',
            '-f',
            '-',
          ],
          stdout,
        );
      }
      return setStatus({ ...done, conditions: [condition('True', 'Succeeded')] });
    }
    await setStatus({ ...attempt, conditions: [condition('Unknown', 'Progressing')] });
    const now = new Date().toISOString();
    const snapshot = {
      name: metadata.name,
      namespace,
      chartName: chart,
      chartVersion: artifact.revision,
      configDigest,
      digest: configDigest,
      firstDeployed: now,
      lastDeployed: now,
    };
    return setStatus({ ...done, ...(await act(release, archive, values, snapshot)) });
  }

  async function visit(release, all) {
    const { metadata, spec } = release;
    const isReady = ({ name }) =>
      all.some(
        (other) =>
          other.metadata.name === name &&
          other.status?.observedGeneration === other.metadata.generation &&
          other.status.conditions?.[0].status === 'True',
      );
    if (spec.suspend || !(spec.dependsOn ?? []).every(isReady)) return;
    const source = await sourceOf(release);
    const trigger = JSON.stringify([
      metadata.uid,
      metadata.generation,
      metadata.annotations?.['reconcile.fluxcd.io/requestedAt'],
      source?.status.artifact.digest,
    ]);
    if (!source || seen.get(metadata.name) === trigger) return;
    await reconcile(await kube.get(pathOf(release)).then((live) => ({ ...release, status: live.status })), source);
    seen.set(metadata.name, trigger);
  }

  const loop = (async () => {
    while (!stopped) {
      const all = await kube
        .list(`/apis/helm.toolkit.fluxcd.io/v2/namespaces/${namespace}/helmreleases`)
        .catch(() => []);
      for (const release of all.filter(({ metadata }) => !busy.has(metadata.name))) {
        const { name } = release.metadata;
        // A gate or an API server that cannot be reached is tried again, as helm-controller does.
        busy.set(
          name,
          visit(release, all)
            .catch((error) => log.push(error.message))
            .finally(() => busy.delete(name)),
        );
      }
      await sleep(100);
    }
  })();

  return {
    logs: () => log.join('\n'),
    stop: async () => {
      stopped = true;
      await loop;
      await Promise.all(busy.values());
    },
  };
}
