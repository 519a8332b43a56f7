import { selectCrds, shippedInCrds } from '../chart/collect.ts';
import { ManifestReader } from '../chart/manifests.ts';
import { originOf } from '../crd/marks.ts';
import { InputError, messageOf, TransientError } from '../errors.ts';
import { readConfig, type ReleaseConfig } from '../flux/annotations.ts';
import { FluxApi } from '../flux/api.ts';
import { Artifacts } from '../flux/artifacts.ts';
import { settingsFromPod, type ManagerSettings, type Pod } from '../flux/manager-settings.ts';
import { hasDeployed, isAtRest } from '../flux/release.ts';
import { LOCAL_CLUSTER, Targets } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { readValues } from '../flux/values.ts';
import { hasStatus, KubeClient, METADATA } from '../kube/client.ts';
import { connect } from '../kube/connection.ts';
import { crdPath, keyOf, resourcePath, type KubeObject } from '../kube/objects.ts';
import { configReports, failureOutcome, planOutcome, waitingOutcome } from '../sidecar/outcome.ts';
import { InputReader, type Waiting } from '../sidecar/plan/inputs.ts';
import { Pipeline, type Job, type LoadedChart } from '../sidecar/plan/pipeline.ts';
import { chartFromPath, exclusionFromFlags, valuesFromFlags, type ChartFlags } from './chart-flags.ts';
import { settingsFromFlags, type ClusterFlags } from './cluster-flags.ts';
import { EXIT } from './exit-codes.ts';
import { planText, planView, type PlanView } from './plan-view.ts';
import { print, warn } from './terminal.ts';

export interface PlanFlags extends ChartFlags, ClusterFlags {
  readonly release?: string;
  readonly fluxNamespace: string;
  readonly sourceAddr?: string;
  readonly skipDryRun?: boolean;
  readonly output: 'table' | 'json';
}

interface Context {
  readonly api: FluxApi;
  readonly pipeline: Pipeline;
  readonly flags: PlanFlags;
}

/** For reads that only refine the plan. */
function unlessForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
  return undefined;
}

async function localChart(path: string): Promise<LoadedChart> {
  const chart = await chartFromPath(path);
  const { name, version } = chart.metadata;
  return { origin: path, chart, identity: { name, version, trackedVersion: version, revisionDigest: undefined } };
}

async function managerSettings({ api, flags }: Context): Promise<ManagerSettings> {
  const path = resourcePath('apps/v1', 'deployments', flags.fluxNamespace, 'helm-controller');
  const pod = (await api.client.find<{ spec: { template: Pod } }>(path).catch(unlessForbidden))?.spec.template;
  return pod
    ? settingsFromPod({ ...pod, metadata: { ...pod.metadata, namespace: flags.fluxNamespace } })
    : settingsFromFlags(flags);
}

/** The HelmRelease that owns the chart's CRDs, if there is one. Its history and its own objects bear on the verdicts. */
async function likelyRelease({ api }: Context, job: Omit<Job, 'release'>): Promise<HelmRelease | undefined> {
  const entries = selectCrds(await shippedInCrds(job.chart, job.values, new ManifestReader()), job.config.exclusion);
  for (const { manifest } of entries.filter(({ status }) => status === 'included')) {
    const live = await api.client.find<KubeObject>(crdPath(manifest.name), { accept: METADATA });
    const origin = live && originOf(live.metadata);
    if (origin && (await api.path('HelmRelease'))) return api.release(keyOf(origin)).catch(unlessForbidden);
  }
  return undefined;
}

/** Plans a chart as the next version of whatever has installed its CRDs, with the caller's identity. */
async function planChart(context: Context, path: string): Promise<PlanView> {
  const { api, pipeline, flags } = context;
  const config: ReleaseConfig = {
    policy: 'CreateReplace',
    exclusion: exclusionFromFlags(flags),
    templates: flags.templates ?? false,
    force: undefined,
    problems: [],
  };
  const target = { client: api.client, cluster: LOCAL_CLUSTER, key: '' };
  const partial = {
    ...(await localChart(path)),
    config,
    policy: 'CreateReplace',
    values: await valuesFromFlags(flags),
    target,
  } as const;
  const known = await likelyRelease(context, partial);
  const release: HelmRelease = {
    apiVersion: '',
    metadata: { name: 'release-name', namespace: 'default', uid: '', resourceVersion: '' },
    ...known,
    spec: { ...known?.spec, install: { crds: 'Skip' }, upgrade: { crds: 'Skip' } },
  };
  const job = { ...partial, release };
  const options = {
    succeeded: false,
    templatesAreHelms: false,
    canHold: true,
    dryRun: !flags.skipDryRun,
    asOwner: true,
  };
  const result = await pipeline.plan(job, await pipeline.collect(job), options);
  return planView(undefined, planOutcome(result, release, config), result);
}

/** The release's inputs, with the chart at `path` in place of its own if there is one. */
async function releaseInputs(
  context: Context,
  release: HelmRelease,
  path: string | undefined,
): Promise<Pick<Job, keyof LoadedChart | 'values' | 'target'> | Waiting> {
  const { api, pipeline } = context;
  const settings = await managerSettings(context);
  if (path)
    return {
      ...(await localChart(path)),
      values: await readValues(api.client, release),
      target: await new Targets(api.client, settings).of(release),
    };
  const inputs = await new InputReader(api, settings).read(release);
  if ('waiting' in inputs) return inputs;
  try {
    return { ...inputs, ...(await pipeline.load(inputs)) };
  } catch (error) {
    if (!(error instanceof TransientError)) throw error;
    throw new TransientError(
      `${error.message}. From outside the cluster, forward a port to source-controller and pass --source-addr`,
    );
  }
}

/** Plans a HelmRelease as the gate would now. */
async function planRelease(context: Context, key: string, path: string | undefined): Promise<PlanView> {
  const { api, pipeline, flags } = context;
  if (!/^[^/]+\/[^/]+$/.test(key)) throw new InputError('--release must be NAMESPACE/NAME');
  const release = await api.release(key);
  if (!release) throw new InputError(`HelmRelease ${key} does not exist`);
  const own = readConfig(release);
  const { policy = 'CreateReplace' } = own;
  if (own.policy === undefined)
    warn(`HelmRelease ${key} has no crds.policy, so the sidecar leaves it alone. This is what CreateReplace would do`);
  if (policy === 'invalid') return planView(key, { kind: 'hold', state: 'failed', reports: configReports(own) });
  const config = {
    ...own,
    templates: flags.templates ?? own.templates,
    exclusion: flags.exclude ? exclusionFromFlags(flags) : own.exclusion,
  };

  try {
    const inputs = await releaseInputs(context, release, path);
    if ('waiting' in inputs) return planView(key, waitingOutcome(inputs, config));
    const job: Job = { ...inputs, release, config, policy, values: await valuesFromFlags(flags, inputs.values) };
    // Whether Helm has the referenced values cannot be told from outside, except that a held release is not at rest.
    const deployed = !path && !flags.values && !flags.set && hasDeployed(release, job.identity) && isAtRest(release);
    const options = { succeeded: deployed, templatesAreHelms: deployed, canHold: true, dryRun: !flags.skipDryRun };
    const result = await pipeline.plan(job, await pipeline.collect(job), options);
    return planView(key, planOutcome(result, release, config), result);
  } catch (error) {
    const outcome = failureOutcome(error, config);
    if (outcome.kind !== 'hold') throw error;
    warn(messageOf(error));
    return { ...planView(key, outcome), result: 'error' };
  }
}

export async function plan(path: string | undefined, flags: PlanFlags): Promise<void> {
  if (path === undefined && flags.release === undefined)
    throw new InputError('name a chart, or a HelmRelease with --release');
  const api = new FluxApi(new KubeClient(connect(flags.kubeconfig)));
  const context = { api, flags, pipeline: new Pipeline(api, new Artifacts(flags.sourceAddr), flags.helmBinary) };
  const view =
    flags.release === undefined
      ? await planChart(context, path ?? '')
      : await planRelease(context, flags.release, path);
  print(flags.output === 'json' ? JSON.stringify(view, null, 2).split('\n') : planText(view));
  process.exitCode = EXIT[view.result];
}
