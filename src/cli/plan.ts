import { InputError, messageOf, TransientError } from '../errors.ts';
import { readConfig, type ReleaseConfig } from '../flux/annotations.ts';
import { FluxApi } from '../flux/api.ts';
import { Artifacts } from '../flux/artifacts.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { hasDeployed, isAtRest, releaseKey, type Waiting } from '../flux/release.ts';
import { LOCAL_CLUSTER, Targets } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { findInCluster, readValues } from '../flux/values.ts';
import type { JsonObject } from '../json.ts';
import { KubeClient } from '../kube/client.ts';
import { connect } from '../kube/connection.ts';
import { keyOf } from '../kube/objects.ts';
import type { Job, LoadedChart } from '../observe/charts.ts';
import { Observer, type Occasion } from '../observe/observer.ts';
import { failureOutcome, invalidOutcome, planOutcome, waitingOutcome } from '../report/outcome.ts';
import { grantFor } from '../report/refusals.ts';
import { findRelease, readOthers, readOwners } from './candidates.ts';
import { chartFromArgument, exclusionFromFlags, type ChartFlags } from './chart-flags.ts';
import { managerSettings, settingsFromFlags, type ClusterFlags } from './cluster-flags.ts';
import { EXIT } from './exit-codes.ts';
import { bareRelease, likelyRelease } from './likely-release.ts';
import { planText, planView, type PlanView } from './plan-view.ts';
import { isIn, isNamed } from './release-file.ts';
import { print, warn } from './terminal.ts';
import { readValuesFlags, type Given } from './values-flags.ts';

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
  /** That of -n, or else of the kubeconfig's context. */
  readonly namespace: string;
}

/** A plan that could not be made in full is an error, although the sidecar would let the release go on. */
async function viewOf(
  { observer, flags }: Context,
  job: Job & { config: ReleaseConfig },
  occasion: Omit<Occasion, 'gated'>,
): Promise<PlanView> {
  const collected = await observer.charts.collect(job);
  const { plan: made, incomplete } = await observer.observe(job, collected, {
    ...occasion,
    gated: true,
    skipDryRun: flags.skipDryRun,
  });
  if (incomplete && made.crds.some(({ owner }) => owner.kind === 'other'))
    warn("another release's chart cannot be read, so it counts as the owner of its CRDs even if it has dropped them");
  const key = flags.release === undefined ? undefined : releaseKey(job.release);
  const view = planView(key, planOutcome(made, job.release, job.config), made);
  const fault = made.renderFailures[0]?.message ?? made.crds.map(grantFor).find(Boolean);
  if (fault) warn(fault);
  const onlyWarns = job.config.templates === 'check' && fault === made.renderFailures[0]?.message;
  return fault && !onlyWarns ? { ...view, result: 'error' } : view;
}

function configFor(own: ReleaseConfig, flags: PlanFlags): ReleaseConfig {
  return {
    ...own,
    templates: flags.templates ? 'serve' : own.templates,
    exclusion: flags.exclude ? exclusionFromFlags(flags) : own.exclusion,
  };
}

/** As the component kustomize/releases leaves it. */
function withNativeSkip({ spec, ...release }: HelmRelease): HelmRelease {
  const [install, upgrade] = [spec.install, spec.upgrade].map((action) => ({ ...action, crds: 'Skip' }));
  return { ...release, spec: { ...spec, install, upgrade } as HelmRelease['spec'] };
}

/** The release once the file is applied. It keeps its history. */
function afterApply(release: HelmRelease, file: HelmRelease): HelmRelease {
  const metadata = { ...release.metadata, annotations: file.metadata.annotations };
  return withNativeSkip({ ...release, metadata, spec: file.spec });
}

/** A name that the release does not have yet is a change of its `spec.releaseName`. */
const renamed = (release: HelmRelease, releaseName: string | undefined): HelmRelease =>
  isNamed(release, releaseName) ? release : { ...release, spec: { ...release.spec, releaseName } };

const valuesFor = (
  { api, settings }: Context,
  given: Given,
  release: HelmRelease,
  base?: JsonObject,
): Promise<JsonObject> =>
  given.values({ base, settings, namespace: release.metadata.namespace, find: findInCluster(api.client, release) });

/** The release that the chart is planned for. Its names, its history and its own objects bear on the verdicts. */
async function releaseFor(
  { api, observer, flags, namespace }: Context,
  job: Omit<Job, 'release'>,
  file: HelmRelease | undefined,
): Promise<{ release: HelmRelease; asOwner: boolean }> {
  const { name = flags.releaseName, namespace: stated } = file?.metadata ?? {};
  const fresh = bareRelease(stated || namespace, name ?? 'release-name', file?.spec);
  const { entries, renderFailure } = await observer.charts.collect({ ...job, release: fresh });
  const owners = await readOwners(api, entries);
  // Many charts have one name, so that alone does not tie a release to CRDs that nobody owns.
  const mayBeOther = owners.length > 0 || (name ?? flags.namespace ?? renderFailure) !== undefined;
  const wanted = { name, namespace: flags.namespace, chart: job.identity.name };
  const known = stated
    ? await findRelease(api, releaseKey(fresh))
    : likelyRelease([...owners, ...(mayBeOther ? await readOthers(api) : [])], wanted, namespace);
  const release = known ?? fresh;
  const others = owners.filter((owner) => releaseKey(owner.release) !== releaseKey(release));
  if (others.length > 0 && name === undefined) {
    const subject = known ? `release ${releaseKey(known)}` : `a new release, since none runs ${wanted.chart}`;
    warn(`this is the plan for ${subject}. Name another with --release-name`);
  }
  // Where the sidecar has yet to adopt the CRDs, the chart counts as the upgrade that follows.
  const adopted =
    readConfig(release).policy === 'CreateReplace' && (name !== undefined || others.length < owners.length);
  return { release, asOwner: !adopted };
}

/** Plans a chart as the next version of the release that runs it, with the caller's identity. */
async function planChart(context: Context, path: string): Promise<PlanView> {
  const { api, flags } = context;
  const loaded = await chartFromArgument(path, flags);
  const wanted = { name: flags.releaseName, namespace: flags.namespace, chart: loaded.identity.name };
  const given = await readValuesFlags(flags, wanted);
  const file = given.release;
  if (file && !isIn(file, flags.namespace))
    throw new InputError(`--namespace is ${context.namespace}, and the file has HelmRelease ${releaseKey(file)}`);
  const own = readConfig(file ?? bareRelease('', ''));
  const { policy = 'CreateReplace' } = own;
  if (policy === 'invalid') return planView(undefined, invalidOutcome(own));

  const target = { client: api.client, cluster: LOCAL_CLUSTER, key: '' };
  const partial = { ...loaded, config: configFor({ ...own, policy }, flags), target };
  // valuesFrom is in the release's namespace, which may not be known yet.
  const early = file ? (file.spec.values ?? {}) : await given.values();
  const { release: found, asOwner } = await releaseFor(context, { ...partial, values: early }, file);
  const release = file ? renamed(afterApply(found, file), flags.releaseName) : withNativeSkip(found);
  const values = file ? await valuesFor(context, given, release) : early;
  const occasion = { policy, deployed: false, templatesAreHelms: false, asOwner };
  return viewOf(context, { ...partial, release, values }, occasion);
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
      values: await readValues(api.client, release, settings),
      target: await new Targets(api.client, settings).of(release),
    };
  const inputs = await observer.inputs.read(release);
  if ('waiting' in inputs) return inputs;
  try {
    return { ...inputs, ...(await observer.charts.load(inputs)) };
  } catch (error) {
    if (!(error instanceof TransientError)) throw error;
    throw new TransientError(`${error.message}. Pass the chart itself, or another address for it with --source-addr`);
  }
}

function releaseNamed({ flags, namespace: fallback }: Context, text: string): { namespace: string; name: string } {
  const [, namespace = fallback, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(text) ?? [];
  if (name === undefined) throw new InputError('--release must be NAME or NAMESPACE/NAME');
  if (flags.namespace && flags.namespace !== namespace)
    throw new InputError(`--namespace is ${flags.namespace}, and --release names ${namespace}`);
  return { namespace, name };
}

/** The cluster has an artifact only of the chart that the release names now. */
function chartNamedBy({ spec: { chart, chartRef } }: HelmRelease): string {
  return chart ? `${chart.spec.chart} ${chart.spec.version ?? '*'}` : `${chartRef?.kind ?? ''} ${chartRef?.name ?? ''}`;
}

/** Plans a HelmRelease as the gate would now, or once the one among the values files is applied. */
async function planRelease(context: Context, text: string, path: string | undefined): Promise<PlanView> {
  const { api, flags } = context;
  const wanted = releaseNamed(context, text);
  const key = `${wanted.namespace}/${wanted.name}`;
  const live = await api.release(key);
  if (!live) throw new InputError(`HelmRelease ${key} does not exist`);
  const given = await readValuesFlags(flags, wanted);
  const file = given.release;
  if (file && (file.metadata.name !== wanted.name || !isIn(file, wanted.namespace)))
    throw new InputError(`--release is ${key}, and the file has HelmRelease ${keyOf(file.metadata)}`);
  if (file && !path && chartNamedBy(file) !== chartNamedBy(live))
    throw new InputError(`the file names ${chartNamedBy(file)}, and the cluster ${chartNamedBy(live)}; pass the chart`);

  const release = renamed(file ? afterApply(live, file) : live, flags.releaseName);
  const own = readConfig(release);
  const { policy = 'CreateReplace' } = own;
  if (own.policy === undefined && readConfig(live).policy === undefined)
    warn(`HelmRelease ${key} has no crds.policy, so the sidecar leaves it alone. This is what CreateReplace would do`);
  if (policy === 'invalid') return planView(key, invalidOutcome(own));
  const config = configFor(own, flags);

  try {
    // The file's values take the place of the cluster's, and its source may be named in ways that only kustomize resolves.
    const { chart, chartRef } = live.spec;
    const spec = { ...release.spec, chart, chartRef, ...(file && { values: {}, valuesFrom: [] }) };
    const inputs = await releaseInputs(context, { ...release, spec }, path);
    if ('waiting' in inputs) return planView(key, waitingOutcome(inputs, config));
    const job = { ...inputs, release, config, values: await valuesFor(context, given, release, inputs.values) };
    // Whether Helm has the referenced values cannot be told from outside, except that a held release is not at rest.
    const asItIs = !path && !flags.values && !flags.set && release === live;
    const deployed = asItIs && hasDeployed(release, job.identity) && isAtRest(release);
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
  const connection = connect(flags);
  const api = new FluxApi(new KubeClient(connection));
  const settings = flags.release === undefined ? settingsFromFlags(flags) : await managerSettings(api, flags);
  const observer = new Observer(api, settings, Artifacts.fromOutside(connection, flags.sourceAddr), flags);
  const context = { api, flags, settings, observer, namespace: flags.namespace || connection.namespace };
  const view =
    flags.release === undefined
      ? await planChart(context, path ?? '')
      : await planRelease(context, flags.release, path);
  print(flags.output === 'json' ? JSON.stringify(view, null, 2).split('\n') : planText(view));
  process.exitCode = EXIT[view.result];
}
