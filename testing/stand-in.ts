import { setTimeout as sleep } from 'node:timers/promises';
import { load } from 'js-yaml';
import { entriesOf, tarball, yaml } from './charts.ts';
import { pathOf } from './kube.ts';
import { digestOf } from './servers.ts';
import { askGate } from './sidecar.ts';
import { postRenderersDigest, startHelmActions, truncated } from './stand-in-helm.ts';
import { condition, requestedAtOf, sourceOf, sourceRefOf } from './stand-in-sources.ts';

export { condition, setArtifact } from './stand-in-sources.ts';

const conditionOf = ({ status }, wanted) => status?.conditions?.find(({ type }) => type === wanted);
const reconciling = (message) => condition('True', 'Progressing', message, 'Reconciling');
const PREREQUISITES = 'Fulfilling prerequisites';
const FINALIZER = 'finalizers.fluxcd.io';
const TICK_MS = 50;
const RETRY_MS = 100;
const forceAtOf = ({ metadata }) => metadata.annotations?.['reconcile.fluxcd.io/forceAt'];

/** A force counts only in the first reconcile of its request, so one that the gate turns away is lost. */
function isForced(release) {
  const forceAt = forceAtOf(release);
  const { lastHandledReconcileAt, lastHandledForceAt } = release.status ?? {};
  return (
    forceAt && forceAt === requestedAtOf(release) && ![lastHandledReconcileAt, lastHandledForceAt].includes(forceAt)
  );
}

/** The chart as Helm gets it. An OCI tag can move, so the start of the digest replaces the version's build metadata. */
async function chartOf({ kind, spec, status: { artifact } }, archive) {
  if (kind === 'HelmChart') return { archive, name: spec.chart, version: artifact.revision };
  const [, ociDigest] = artifact.revision.split('@');
  const entries = await entriesOf(archive);
  const entry = entries.find(([path]) => /^[^/]+\/Chart\.yaml$/.test(path));
  const metadata = load(entry[1].toString());
  const version = `${metadata.version.split('+')[0]}+${ociDigest.split(':')[1].slice(0, 12)}`;
  entry[1] = yaml({ ...metadata, version });
  return { archive: await tarball(entries), name: metadata.name, version, ociDigest };
}

/**
 * Plays source-controller and helm-controller for one namespace, with the real helm. Once the gate has turned it away
 * it never tries again by itself, so a release that goes on proves a wake-up.
 */
export async function startStandIn({ kube, namespace, files, gatePort, folder, watch }) {
  const helm = await startHelmActions({ kube, namespace, folder });
  const seen = new Map();
  const visited = new Map();
  const busy = new Map();
  const releasesPath = `/apis/helm.toolkit.fluxcd.io/v2/namespaces/${namespace}/helmreleases`;
  const log = [];
  let stopped = false;

  async function download(url) {
    const answer = gatePort ? await askGate(gatePort, url) : { status: 307, location: url };
    if (answer.status === 307) return { archive: Buffer.from(await (await fetch(answer.location)).arrayBuffer()) };
    if (answer.status === 404) return { refusal: 'Source not ready: artifact not found' };
    return { refusal: `Could not load chart: failed to download chart (status: ${answer.status} ${answer.phrase})` };
  }

  async function valuesOf({ spec }) {
    const referenced = await Promise.all(
      (spec.valuesFrom ?? []).map(({ name }) => kube.get(`/api/v1/namespaces/${namespace}/configmaps/${name}`)),
    );
    return [...referenced.map(({ data }) => data['values.yaml']), JSON.stringify(spec.values ?? {})].join('\n---\n');
  }

  async function reconcile(release, source, installFailures = 0) {
    const { metadata, spec, status = {} } = release;
    const setStatus = (fields) => kube.patch(`${pathOf(release)}/status`, { status: fields });
    const handled = { lastHandledReconcileAt: requestedAtOf(release) };
    const ready = conditionOf(release, 'Ready');
    const started = { ...reconciling(PREREQUISITES), observedGeneration: metadata.generation };
    const { message, observedGeneration } = conditionOf(release, 'Reconciling') ?? {};
    if (message !== PREREQUISITES || observedGeneration !== metadata.generation)
      await setStatus({ conditions: ready ? [started, ready] : [started] });
    const values = await valuesOf(release);

    const { archive, refusal } = await download(source.status.artifact.url);
    if (refusal) return setStatus({ ...handled, conditions: [started, condition('False', 'ArtifactFailed', refusal)] });
    const chart = await chartOf(source, archive);
    const name = spec.releaseName ?? metadata.name;
    const latest = status.history?.[0]?.status === 'uninstalling' ? undefined : status.history?.[0];
    if (latest && latest.name !== name) {
      await helm.uninstall(latest.name, spec.uninstall?.timeout);
      const conditions = [started, condition('False', 'UninstallSucceeded')];
      const cleared = await setStatus({ ...handled, history: null, storageNamespace: null, conditions });
      // The install is a reconcile of its own, which asks the gate again.
      return reconcile({ ...release, status: cleared.status }, source);
    }
    const configDigest = digestOf(values);
    const renderersDigest = postRenderersDigest(spec);
    const attempt = {
      storageNamespace: namespace,
      lastAttemptedGeneration: metadata.generation,
      lastAttemptedRevision: chart.version,
      lastAttemptedRevisionDigest: chart.ociDigest ?? null,
      lastAttemptedConfigDigest: configDigest,
      lastHandledForceAt: forceAtOf(release),
      lastHandledResetAt: metadata.annotations?.['reconcile.fluxcd.io/resetAt'],
    };
    const done = {
      ...handled,
      ...attempt,
      observedGeneration: metadata.generation,
      observedPostRenderersDigest: renderersDigest ?? null,
    };
    if (
      latest?.status === 'deployed' &&
      latest.chartVersion === chart.version &&
      latest.configDigest === configDigest &&
      status.observedPostRenderersDigest === renderersDigest &&
      !isForced(release)
    ) {
      if (spec.driftDetection) await helm.correctDrift(name);
      return setStatus({ ...done, history: truncated(status.history), conditions: [condition('True', 'Succeeded')] });
    }
    const running = reconciling(`Running '${latest ? 'upgrade' : 'install'}' action with timeout of 5m0s`);
    await setStatus({ ...attempt, conditions: [running, condition('Unknown', 'Progressing')] });
    const now = new Date().toISOString();
    const snapshot = {
      name,
      namespace,
      chartName: chart.name,
      chartVersion: chart.version,
      ociDigest: chart.ociDigest,
      configDigest,
      digest: configDigest,
      firstDeployed: now,
      lastDeployed: now,
    };
    const earlier = { ...release, status: latest ? status : {} };
    const result = await helm.release(earlier, chart.archive, values, snapshot);
    const { retries = 0, remediateLastFailure = false } = spec.install.remediation ?? {};
    const mayRetry = retries < 0 || installFailures < retries;
    const installFailed = !latest && result.history?.[0].status === 'failed';
    if (!installFailed || !(mayRetry || remediateLastFailure)) return setStatus({ ...done, ...result });

    const [stalled, failed] = result.conditions;
    const uninstalling = reconciling("Running 'uninstall' action with timeout of 5m0s");
    await setStatus({ history: result.history, conditions: [uninstalling, failed] });
    await helm.uninstall(name, spec.uninstall?.timeout);
    const remediated = await setStatus({
      ...done,
      history: [{ ...result.history[0], status: 'uninstalling' }],
      conditions: [
        mayRetry ? reconciling('Retrying') : stalled,
        failed,
        condition('True', 'UninstallSucceeded', '', 'Remediated'),
      ],
    });
    // A retry is a reconcile of its own, with the release as it is by then.
    const isUnchanged = remediated.metadata.generation === metadata.generation;
    if (mayRetry && isUnchanged && !stopped) await reconcile(remediated, source, installFailures + 1);
  }

  const setFinalizers = (release, finalizers) =>
    kube.patch(pathOf(release), { metadata: { resourceVersion: release.metadata.resourceVersion, finalizers } });

  /** The gate is not asked, and a suspended release stays installed. */
  async function finalize(path) {
    const release = await kube.get(path);
    if (!release?.metadata.deletionTimestamp || !release.metadata.finalizers?.includes(FINALIZER)) return;
    const { metadata, spec, status } = release;
    if (!spec.suspend && status?.history?.length) await helm.uninstall(status.history[0].name, spec.uninstall?.timeout);
    await setFinalizers(
      release,
      metadata.finalizers.filter((finalizer) => finalizer !== FINALIZER),
    );
  }

  async function isReady({ name }) {
    const release = await kube.get(`${releasesPath}/${name}`);
    if (!release) return false;
    const isCurrent = release.status?.observedGeneration === release.metadata.generation;
    return isCurrent && conditionOf(release, 'Ready')?.status === 'True';
  }

  async function visit(name) {
    const release = await kube.get(`${releasesPath}/${name}`);
    if (!release) return;
    const { metadata, spec } = release;
    if (metadata.deletionTimestamp) return finalize(pathOf(release));
    const { finalizers = [] } = metadata;
    if (!finalizers.includes(FINALIZER)) await setFinalizers(release, [...finalizers, FINALIZER]);
    if (!spec || spec.suspend) return;
    for (const dependency of spec.dependsOn ?? []) if (!(await isReady(dependency))) return;
    const source = await sourceOf(kube, files, release);
    const { digest, revision } = source?.status.artifact ?? {};
    const trigger = JSON.stringify([metadata.uid, metadata.generation, requestedAtOf(release), digest, revision]);
    if (!source || seen.get(metadata.name) === trigger) return;
    await reconcile(await kube.get(pathOf(release)).then((live) => ({ ...release, status: live.status })), source);
    seen.set(metadata.name, trigger);
  }

  /** All that can give a release new work, as the watches have it. A visit is due whenever this changes. */
  function inputsOf({ metadata, spec = {} }) {
    const { uid, generation, deletionTimestamp, finalizers } = metadata;
    const source = sourceRefOf({ metadata, spec });
    const sources = watch(pathOf({ ...source, metadata: { namespace } })).objects;
    const dependencies = (spec.dependsOn ?? []).map(({ name }) => watch(releasesPath).objects.get(name));
    const versions = [sources.get(source.metadata.name), ...dependencies].map(
      (other) => other?.metadata.resourceVersion,
    );
    return JSON.stringify([uid, generation, deletionTimestamp, finalizers, requestedAtOf({ metadata }), versions]);
  }

  const loop = (async () => {
    while (!stopped) {
      for (const [name, release] of watch(releasesPath).objects) {
        const inputs = inputsOf(release);
        if (busy.has(name) || visited.get(name) === inputs) continue;
        const done = visit(name).then(
          () => visited.set(name, inputs),
          // A gate or an API server that cannot be reached is tried again, as helm-controller does.
          (error) => {
            log.push(error.message);
            visited.delete(name);
            return sleep(RETRY_MS);
          },
        );
        busy.set(
          name,
          done.finally(() => busy.delete(name)),
        );
      }
      await sleep(TICK_MS);
    }
  })();

  return {
    logs: () => log.join('\n'),
    stop: async () => {
      stopped = true;
      await loop;
      await Promise.all(busy.values());
      await helm.stop();
    },
  };
}
