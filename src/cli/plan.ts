import { selectCrds } from '../chart/collect.ts';
import { originOf } from '../crd/marks.ts';
import { InputError, messageOf, TransientError } from '../errors.ts';
import { readConfig, type ReleaseConfig } from '../flux/annotations.ts';
import { FluxApi } from '../flux/api.ts';
import { Artifacts } from '../flux/artifacts.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { hasDeployed, isAtRest, type Waiting } from '../flux/release.ts';
import { LOCAL_CLUSTER, Targets } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { readValues } from '../flux/values.ts';
import { KubeClient, METADATA } from '../kube/client.ts';
import { connect } from '../kube/connection.ts';
import { crdPath, keyOf, type KubeObject } from '../kube/objects.ts';
import type { Job, LoadedChart } from '../observe/charts.ts';
import { Observer, type Occasion } from '../observe/observer.ts';
import { failureOutcome, invalidOutcome, planOutcome, waitingOutcome } from '../report/outcome.ts';
import { grantFor } from '../report/refusals.ts';
import { chartFromArgument, exclusionFromFlags, valuesFromFlags, type ChartFlags } from './chart-flags.ts';
import { managerSettings, settingsFromFlags, unlessForbidden, type ClusterFlags } from './cluster-flags.ts';
import { EXIT } from './exit-codes.ts';
import { planText, planView, type PlanView } from './plan-view.ts';
import { print, warn } from './terminal.ts';

export interface PlanFlags extends ChartFlags, ClusterFlags {
  readonly release?: string;
  readonly fluxNamespace: string;
  readonly kustomizeBinary: string;
  readonly sourceAddr?: string;
  readonly skipDryRun?: boolean;
  readonly output: 'table' | 'json';
}

interface Context {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly observer: Observer;
  readonly flags: PlanFlags;
}

/** The HelmRelease that owns the chart's CRDs, if there is one. Its history and its own objects bear on the verdicts. */
async function likelyRelease({ api, observer }: Context, job: Omit<Job, 'release'>): Promise<HelmRelease | undefined> {
  const entries = selectCrds(await observer.charts.inCrds(job.chart, job.values), job.config.exclusion);
  for (const { manifest } of entries.filter(({ status }) => status === 'included')) {
    const live = await api.client.find<KubeObject>(crdPath(manifest.name), { accept: METADATA });
    const origin = live && originOf(live.metadata);
    if (origin && (await api.path('HelmRelease'))) return api.release(keyOf(origin)).catch(unlessForbidden);
  }
  return undefined;
}

/** A plan that could not be made in full is an error, although the sidecar would let the release go on. */
async function viewOf(
  { observer, flags }: Context,
  job: Job & { config: ReleaseConfig },
  occasion: Omit<Occasion, 'gated'>,
): Promise<PlanView> {
  const collected = await observer.charts.collect(job);
  const { plan: made } = await observer.observe(job, collected, {
    ...occasion,
    gated: true,
    skipDryRun: flags.skipDryRun,
  });
  const view = planView(flags.release, planOutcome(made, job.release, job.config), made);
  const fault = made.renderFailures[0]?.message ?? made.crds.map(grantFor).find(Boolean);
  if (fault) warn(fault);
  const onlyWarns = job.config.templates === 'check' && fault === made.renderFailures[0]?.message;
  return fault && !onlyWarns ? { ...view, result: 'error' } : view;
}

/** Plans a chart as the next version of whatever has installed its CRDs, with the caller's identity. */
async function planChart(context: Context, path: string): Promise<PlanView> {
  const { api, flags } = context;
  const config: ReleaseConfig = {
    policy: 'CreateReplace',
    exclusion: exclusionFromFlags(flags),
    templates: flags.templates ? 'serve' : 'check',
    force: undefined,
    problems: [],
  };
  const target = { client: api.client, cluster: LOCAL_CLUSTER, key: '' };
  const partial = {
    ...(await chartFromArgument(path, flags)),
    config,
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
  const occasion = { policy: 'CreateReplace', deployed: false, templatesAreHelms: false, asOwner: true } as const;
  return viewOf(context, { ...partial, release }, occasion);
}

/** The release's inputs, with the chart at `path` in place of its own if there is one. */
async function releaseInputs(
  context: Context,
  release: HelmRelease,
  path: string | undefined,
): Promise<Pick<Job, keyof LoadedChart | 'values' | 'target'> | Waiting> {
  const { api, settings, observer } = context;
  if (path)
    return {
      ...(await chartFromArgument(path, context.flags)),
      values: await readValues(api.client, release),
      target: await new Targets(api.client, settings).of(release),
    };
  const inputs = await observer.inputs.read(release);
  if ('waiting' in inputs) return inputs;
  try {
    return { ...inputs, ...(await observer.charts.load(inputs)) };
  } catch (error) {
    if (!(error instanceof TransientError)) throw error;
    throw new TransientError(
      `${error.message}. From outside the cluster, forward a port to source-controller and pass --source-addr`,
    );
  }
}

/** Plans a HelmRelease as the gate would now. */
async function planRelease(context: Context, key: string, path: string | undefined): Promise<PlanView> {
  const { api, flags } = context;
  if (!/^[^/]+\/[^/]+$/.test(key)) throw new InputError('--release must be NAMESPACE/NAME');
  const release = await api.release(key);
  if (!release) throw new InputError(`HelmRelease ${key} does not exist`);
  const own = readConfig(release);
  const { policy = 'CreateReplace' } = own;
  if (own.policy === undefined)
    warn(`HelmRelease ${key} has no crds.policy, so the sidecar leaves it alone. This is what CreateReplace would do`);
  if (policy === 'invalid') return planView(key, invalidOutcome(own));
  const config = {
    ...own,
    templates: flags.templates ? ('serve' as const) : own.templates,
    exclusion: flags.exclude ? exclusionFromFlags(flags) : own.exclusion,
  };

  try {
    const inputs = await releaseInputs(context, release, path);
    if ('waiting' in inputs) return planView(key, waitingOutcome(inputs, config));
    const job = { ...inputs, release, config, values: await valuesFromFlags(flags, inputs.values) };
    // Whether Helm has the referenced values cannot be told from outside, except that a held release is not at rest.
    const deployed = !path && !flags.values && !flags.set && hasDeployed(release, job.identity) && isAtRest(release);
    return await viewOf(context, job, { policy, deployed, templatesAreHelms: deployed });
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
  const api = new FluxApi(new KubeClient(connect(flags)));
  const settings = flags.release === undefined ? settingsFromFlags(flags) : await managerSettings(api, flags);
  const observer = new Observer(api, settings, new Artifacts(flags.sourceAddr), flags);
  const context = { api, flags, settings, observer };
  const view =
    flags.release === undefined
      ? await planChart(context, path ?? '')
      : await planRelease(context, flags.release, path);
  print(flags.output === 'json' ? JSON.stringify(view, null, 2).split('\n') : planText(view));
  process.exitCode = EXIT[view.result];
}
