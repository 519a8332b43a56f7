import { InputError, messageOf, TransientError } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { hasAttempted, isAtRest, type Waiting } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { readValues } from '../../flux/values.ts';
import { keyOf } from '../../kube/objects.ts';
import type { ClusterChart, LoadedChart } from '../../observe/cluster/charts.ts';
import { NEXT_UPGRADE, type Situation } from '../../plan/write-permission.ts';
import { failureOutcome, invalidOutcome, waitingOutcome } from '../../report/outcome.ts';
import { chartFromArgument } from '../chart-flags.ts';
import { afterApply, configFor, renamed, valuesFor, viewOf, type Context } from './context.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { isIn } from '../release-file.ts';
import { warn } from '../terminal.ts';
import { readValuesFlags } from '../values-flags.ts';

/** The release's inputs, with the chart at `path` in place of its own if there is one. */
async function releaseInputs(
  context: Context,
  release: HelmRelease,
  path: string | undefined,
): Promise<Pick<ClusterChart, keyof LoadedChart | 'values' | 'target'> | Waiting> {
  const { api, settings, observer } = context;
  if (path)
    return {
      ...(await chartFromArgument(path, context.flags)),
      values: await readValues(api.client, release, settings),
      target: await observer.targets.of(release),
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

/** Whether Helm has the referenced values cannot be told from outside, except that a held release is not at rest. */
function atGate({ release, identity }: ClusterChart, isEdited: boolean): Situation {
  const hasValues = !release.spec.valuesFrom?.length || isAtRest(release);
  const isReached = !isEdited && hasValues && hasAttempted(release, identity);
  return { trigger: 'gate', gated: true, attemptStatus: isReached ? 'reached' : 'behind' };
}

/** Plans a HelmRelease as the gate would now, or once the one among the values files is applied. */
export async function planRelease(context: Context, text: string, path: string | undefined): Promise<PlanView> {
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
    const isEdited = flags.values !== undefined || flags.set !== undefined || release !== live;
    return await viewOf(context, job, { policy, situation: path ? NEXT_UPGRADE : atGate(job, isEdited) });
  } catch (error) {
    const outcome = failureOutcome(error, config);
    if (outcome.kind !== 'hold') throw error;
    warn(messageOf(error));
    return { ...planView(key, outcome), result: 'error' };
  }
}
