// Takes the steps of a history from histories.ts in a cluster, and compares the cluster with the acknowledged values.
import { setTimeout as sleep } from 'node:timers/promises';
import { acknowledgedValues } from './acknowledged-values.ts';
import { chart, INVALID_SERVICE, NOTE, text, version } from './charts.ts';
import { FIELDS } from './histories.ts';
import { until } from './process.ts';
import { storedVersions, versionsOf } from './versions.ts';
import { runMigrationTool, servedVersions, specsAfterWrite, startBusyOperator, widgetPath } from './widget-clients.ts';

const MERGE_PATCH = 'application/merge-patch+json';
const REQUESTED_AT = 'reconcile.fluxcd.io/requestedAt';
/** The API server takes a moment to serve a CRD that has just changed. */
const SERVING_TIMEOUT_MS = 5000;

/**
 * Builds a chart whose API versions all have one schema, so that only a change of the CRD can lose a value. Each release
 * gets a Widget that is named after its HelmRelease. Only the Widget of `app` sets the chart's `ownField`.
 */
function buildChart(world, folder, { number, versions, storage, reduced, ownField, fails }) {
  const schemas = Object.entries(FIELDS).map(([name, field]) => [
    name,
    reduced.includes(name) ? field.reduced : field.full,
  ]);
  const fields = { ...Object.fromEntries(schemas.filter(([, schema]) => schema)), [ownField]: text };
  const definitions = versions.map((name) => version(name, fields, { storage: name === storage }));
  const crd = world.crd('Widget', {}, { versions: definitions });
  const widget = `
apiVersion: ${world.group}/${storage}
kind: Widget
metadata:
  name: {{ .Values.name }}
spec: { {{ if eq .Values.name "app" }}${ownField}: x{{ end }} }
`;
  const note = { ...NOTE, metadata: { name: '{{ .Values.name }}' } };
  const templates = [note, widget, ...(fails ? [INVALID_SERVICE] : [])];
  const contents = folder === 'crds' ? { crds: [crd], templates } : { templates: [...templates, crd] };
  return chart('app', `${number}.0.0`, contents);
}

/** Returns by name the spec that the storage version keeps of each Widget. `findFaults` reports a list that fails. */
async function storedSpecs(world) {
  const storage = (await world.live('Widget'))?.spec.versions.find((live) => live.storage);
  return storage ? specsAfterWrite(world, storage.name).catch(() => ({})) : {};
}

const readyOf = ({ status }) => status?.conditions?.find(({ type }) => type === 'Ready') ?? { reason: '', message: '' };
const isHeld = (release) => readyOf(release).message.includes('409 flux-crds');

/** Tells whether helm-controller has handled the latest request, and has then deployed, failed or been held. */
function hasEnded(release) {
  const { metadata, status } = release;
  if (status?.lastHandledReconcileAt !== metadata.annotations[REQUESTED_AT]) return false;
  const helmHasEnded = /Succeeded|(Install|Upgrade|Rollback)Failed/.test(readyOf(release).reason);
  return isHeld(release) || (helmHasEnded && status.observedGeneration === metadata.generation);
}

/** `world` needs Flux and a proxy. `folder` is where the charts have their CRD, and `log` gets a line for each step. */
export async function runHistory(world, folder, { migrates, hasBusyOperator, firstChart, steps }, log) {
  const { kube } = world;
  const model = acknowledgedValues();
  /** The chart that each HelmRelease asks for, and the one with which it was last Ready. */
  const [wanted, deployed] = [new Map(), new Map()];
  /** The charts that have been pushed since the cluster was last at rest. */
  let pushed = [];
  let releaseName = 'app';
  let requests = 0;
  let generationAtRest;

  const releases = () => Promise.all([...wanted.keys()].map((name) => world.getRelease(name)));

  async function push(name, chartSpec, rollsBack = false) {
    wanted.set(name, chartSpec);
    pushed.push(chartSpec);
    await world.release(name, buildChart(world, folder, chartSpec), {
      annotations: {
        // The request lets `hasEnded` tell a hold of this push from a hold of the one before.
        [REQUESTED_AT]: `push ${++requests}`,
        ...(folder === 'templates' && { 'crds.templates': 'true' }),
        ...(migrates && { 'crds.migrate': 'true' }),
      },
      releaseName: name === 'app' ? releaseName : name,
      values: { name },
      upgrade: rollsBack ? { remediation: { remediateLastFailure: true } } : {},
    });
  }

  /** Waits until neither helm-controller nor the sidecar has work left. Each of the two can give the other more. */
  async function rest() {
    const endedReleases = async () => {
      const all = await releases();
      const busy = all.find((release) => !hasEnded(release));
      if (busy) throw new Error(`${busy.metadata.name} has not ended: ${readyOf(busy).message}`);
      return all;
    };
    const ended = await until('every release to be Ready, failed or held', async () => {
      await endedReleases();
      world.proxy.onAnswer = undefined;
      await world.settle();
      return endedReleases();
    });
    for (const release of ended)
      if (readyOf(release).status === 'True') deployed.set(release.metadata.name, wanted.get(release.metadata.name));
    pushed = [];
    return ended;
  }

  /** The sidecar would poll a held release in the middle of a later step, so helm-controller asks for it now. */
  async function recheckHolds() {
    for (const release of (await releases()).filter(isHeld))
      await world.annotate(release.metadata.name, { [REQUESTED_AT]: `recheck ${++requests}` });
  }

  /** `through` picks one of the versions that are served by then. Returns the new spec if the write was accepted. */
  async function patchSpec({ name, through }, spec) {
    const served = await servedVersions(world);
    const apiVersion = served[through % served.length];
    const answer = await kube.raw('PATCH', widgetPath(world, name, apiVersion), { spec }, MERGE_PATCH);
    const returned = answer.status === 200 ? JSON.parse(answer.text).spec : undefined;
    log(`  ${apiVersion} answers ${answer.status} ${JSON.stringify(returned)}`);
    return returned;
  }

  const actions = {
    /**
     * `readDelayMs` slows the sidecar's lists of Widgets in one version, since a check lists each served version in turn.
     * `next` lets the next step begin before this one has ended.
     */
    async bump({ release, chart: chartSpec, rollsBack, readDelayMs, next }) {
      const isSlow = ({ path }) => path.endsWith(`/${chartSpec.storage}/widgets`);
      if (readDelayMs) world.proxy.onAnswer = (request) => (isSlow(request) ? sleep(readDelayMs) : undefined);
      await push(release, chartSpec, rollsBack);
      if (next !== 'while Helm applies') return;
      const hasReachedHelm = async () => {
        const live = await world.getRelease(release);
        return live.status?.lastAttemptedRevision === `${chartSpec.number}.0.0` || hasEnded(live);
      };
      await until('Helm to begin', hasReachedHelm, { intervalMs: 20 });
    },

    revert: () => push('app', deployed.get('app')),

    /** A rename makes helm-controller uninstall first. A rename that does not get Ready is reverted. */
    async rename() {
      await rest();
      const earlier = releaseName;
      releaseName = `app${requests}`;
      await push('app', deployed.get('app'));
      const [app] = await rest();
      if (app.status.history?.[0].name !== earlier) model.reinstalled('app');
      if (!isHeld(app)) return;
      releaseName = earlier;
      await push('app', deployed.get('app'));
    },

    async write(step) {
      const { name, field } = step;
      const returned = await patchSpec(step, { [field]: FIELDS[field].value });
      // A rollback applies the deployed chart, and narrowing aims at the wanted one.
      const charts = [...pushed, ...wanted.values(), ...deployed.values()];
      const mayBeRemoved = charts.some(({ reduced }) => reduced.includes(field));
      model.written(name, field, returned?.[field], { mayBeRemoved });
    },

    async remove(step) {
      if (await patchSpec(step, { [step.field]: null })) model.removed(step.name, step.field);
      await recheckHolds();
    },

    async 'move storage'() {
      await rest();
      await runMigrationTool(world);
      await recheckHolds();
    },
  };

  /** Names each served version in which the Widgets cannot be listed, and each value that a write would lose. */
  async function findFaults() {
    const served = await servedVersions(world);
    if (served.length === 0) return ['no version of Widget is served'];
    const faults = [];
    for (const apiVersion of served) {
      try {
        const missing = model.missingFrom(await specsAfterWrite(world, apiVersion));
        faults.push(...missing.map((value) => `a write through ${apiVersion} loses ${value}`));
      } catch (error) {
        faults.push(`Widgets cannot be listed or written in ${apiVersion}: ${error.message}`);
      }
    }
    return faults;
  }

  async function faultsAtRest() {
    for (const release of await rest())
      log(`  ${release.metadata.name}: ${readyOf(release).reason} ${readyOf(release).message.slice(0, 300)}`);
    const specs = await storedSpecs(world);
    const generation = (await world.live('Widget'))?.metadata.generation;
    model.checksEnded(specs, { crdWasWritten: generation !== generationAtRest });
    generationAtRest = generation;
    const deadline = Date.now() + SERVING_TIMEOUT_MS;
    let faults = await findFaults();
    while (faults.length > 0 && Date.now() < deadline) faults = await sleep(500).then(findFaults);
    if (await world.live('Widget'))
      log(`  versions: ${await versionsOf(world)}, storedVersions: ${await storedVersions(world)}`);
    return faults;
  }

  await push('app', firstChart);
  await world.ready('app');
  await world.store('Widget', 'users', {}, firstChart.storage);
  await rest();
  if (hasBusyOperator) world.own(startBusyOperator(world, ['users', 'app']));
  for (const [index, step] of steps.entries()) {
    log(JSON.stringify(step));
    await actions[step.kind](step);
    const faults = step.next && index < steps.length - 1 ? [] : await faultsAtRest();
    if (faults.length > 0) return faults;
  }
  return [];
}
