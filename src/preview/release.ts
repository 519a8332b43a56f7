// `flux-crds plan --release` plans a HelmRelease as the gate would now. If the files of -f have the HelmRelease or its
// source too, the plan is for the moment after those files are applied. `plan -f FILE` takes the name from the file.
import { InputError, messageOf, TransientError } from '../errors.ts';
import { readConfig } from '../flux/annotations.ts';
import { hasAttempted, isAtRest, releaseKey, type Waiting } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { keyOf } from '../kube/objects.ts';
import type { ClusterChart } from '../observe/cluster/charts.ts';
import type { LoadedChart } from '../observe/collector.ts';
import { NEXT_UPGRADE, type Situation } from '../plan/release/write-permission.ts';
import { failureOutcome, invalidOutcome, waitingOutcome } from '../report/outcome.ts';
import { planView, type PlanView } from '../report/plan-view.ts';
import { afterEdits, configFor, planAndView, releaseInFiles, valuesFor, withCaveats } from './context.ts';
import type { PlanContext } from './context.ts';
import { findNextChart } from './next-chart.ts';
import { bareRelease, matchesNamespace, selectRelease } from './release-file.ts';

interface SelectedRelease {
  /** The HelmRelease once the files are applied. */
  readonly release: HelmRelease;
  /** Undefined if only a file has the HelmRelease. */
  readonly live: HelmRelease | undefined;
}

async function selectByFlag(context: PlanContext, releaseFlag: string): Promise<SelectedRelease> {
  const [, namespace = context.defaultNamespace, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(releaseFlag) ?? [];
  if (name === undefined) throw new InputError('--release must be NAME or NAMESPACE/NAME');
  if (context.namespace && context.namespace !== namespace)
    throw new InputError(`--namespace is ${context.namespace}, and --release names ${namespace}`);
  const key = keyOf({ namespace, name });
  const live = await context.observer.api.release(key);
  if (!live) throw new InputError(`HelmRelease ${key} does not exist`);
  const file = selectRelease(context.files.objects, { namespace, name });
  if (file && (file.metadata.name !== name || !matchesNamespace(file, namespace)))
    throw new InputError(`--release is ${key}, and the file has HelmRelease ${keyOf(file.metadata)}`);
  return { release: afterEdits(live, file, context.releaseName), live };
}

async function selectByFile(context: PlanContext): Promise<SelectedRelease> {
  const file = releaseInFiles(context);
  if (!file) throw new InputError('-f has no HelmRelease, so name a chart, or a HelmRelease with --release');
  const newRelease = bareRelease(file.metadata.namespace || context.defaultNamespace, file.metadata.name);
  const key = releaseKey(newRelease);
  const live = await context.observer.api.release(key);
  // A file often leaves its namespace to a kustomization. A plan for a new release would miss what leaves the real one.
  if (!live && !file.metadata.namespace && !context.namespace)
    throw new InputError(
      `the file names no namespace, and HelmRelease ${key} does not exist; give the namespace with -n`,
    );
  if (!live) context.warn(`HelmRelease ${key} does not exist, so this is the plan for a new release`);
  return { release: afterEdits(live ?? newRelease, file, context.releaseName), live };
}

/** Downloads the chart that source-controller serves for `served`, unless helm-controller would not get that far. */
async function download(
  { observer, files }: PlanContext,
  release: HelmRelease,
  { spec: { chart, chartRef } }: HelmRelease,
): Promise<LoadedChart | Waiting> {
  // The files may have objects of `valuesFrom` that the cluster lacks, and the release does not wait for those.
  const valuesFrom = files.objects.length > 0 ? [] : release.spec.valuesFrom;
  const inputs = await observer.inputs.read({ ...release, spec: { ...release.spec, chart, chartRef, valuesFrom } });
  if ('waiting' in inputs) return inputs;
  return observer.charts.load(inputs).catch((error: unknown) => {
    if (!(error instanceof TransientError)) throw error;
    throw new TransientError(`${error.message}. Pass the chart itself, or another address for it with --source-addr`);
  });
}

/**
 * A command cannot tell whether Helm has the current values of `valuesFrom`. Helm counts as having them only if the
 * release is at rest, which a held release never is.
 */
function situationAtGate({ release, identity }: ClusterChart, isEdited: boolean): Situation {
  const helmHasValues = !release.spec.valuesFrom?.length || isAtRest(release);
  const isReached = !isEdited && helmHasValues && hasAttempted(release, identity);
  return { trigger: 'gate', gated: true, attemptStatus: isReached ? 'reached' : 'behind' };
}

async function planSelected(
  context: PlanContext,
  { release, live }: SelectedRelease,
  givenChart: LoadedChart | undefined,
): Promise<PlanView> {
  const config = configFor(readConfig(release), context);
  const { policy = 'CreateReplace' } = config;
  if (policy === 'invalid') return planView(undefined, invalidOutcome(config));
  const next = givenChart ?? (await findNextChart(context, release, live));
  try {
    const loaded = 'origin' in next ? next : await download(context, release, next);
    if ('waiting' in loaded) return planView(undefined, waitingOutcome(loaded, config));
    const values = await valuesFor(context, release, !givenChart);
    const chart = { ...loaded, release, config, values, target: await context.observer.targets.of(release) };
    const isEdited = context.files.files.length + context.files.set.length > 0 || release !== live;
    const situation = 'origin' in next ? NEXT_UPGRADE : situationAtGate(chart, isEdited);
    return await planAndView(context, chart, { policy, situation });
  } catch (error) {
    const outcome = failureOutcome(error, config);
    if (outcome.kind !== 'hold') throw error;
    context.warn(messageOf(error));
    return { ...planView(undefined, outcome), result: 'error' };
  }
}

/** `givenChart` replaces the release's own chart. */
export async function planRelease(context: PlanContext, givenChart: LoadedChart | undefined): Promise<PlanView> {
  const selected = await (context.release === undefined
    ? selectByFile(context)
    : selectByFlag(context, context.release));
  const { release, live = release } = selected;
  const view = await planSelected(context, selected, givenChart);
  return { ...withCaveats(view, release, live, context), release: releaseKey(release) };
}
