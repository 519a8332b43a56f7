// `flux-crds plan --release` plans a HelmRelease as the gate would now. If a values file has the HelmRelease too, the
// plan is for the moment after that file is applied.
import { InputError, messageOf, TransientError } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { hasAttempted, isAtRest, type Waiting } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { readValues } from '../../flux/values.ts';
import { keyOf } from '../../kube/objects.ts';
import type { ClusterChart } from '../../observe/cluster/charts.ts';
import type { LoadedChart } from '../../observe/collector.ts';
import { NEXT_UPGRADE, type Situation } from '../../plan/write-permission.ts';
import { failureOutcome, invalidOutcome, waitingOutcome } from '../../report/outcome.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { chartFromArgument } from '../chart-flags.ts';
import { matchesNamespace } from '../release-file.ts';
import { warn } from '../terminal.ts';
import { readValuesFlags } from '../values-flags.ts';
import { afterApply, configFor, planAndView, valuesFor, withReleaseName, type PlanContext } from './context.ts';

/** Reads the release's inputs. If `path` is given, the chart there replaces the release's own. */
async function releaseInputs(
  context: PlanContext,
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

function parseReleaseFlag(
  { flags, namespace: fallback }: PlanContext,
  releaseFlag: string,
): { namespace: string; name: string } {
  const [, namespace = fallback, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(releaseFlag) ?? [];
  if (name === undefined) throw new InputError('--release must be NAME or NAMESPACE/NAME');
  if (flags.namespace && flags.namespace !== namespace)
    throw new InputError(`--namespace is ${flags.namespace}, and --release names ${namespace}`);
  return { namespace, name };
}

/**
 * Names the chart that a release asks for. The cluster has an artifact only for the chart that the live release names.
 */
function chartNamedBy({ spec: { chart, chartRef } }: HelmRelease): string {
  return chart ? `${chart.spec.chart} ${chart.spec.version ?? '*'}` : `${chartRef?.kind ?? ''} ${chartRef?.name ?? ''}`;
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

export async function planRelease(
  context: PlanContext,
  releaseFlag: string,
  path: string | undefined,
): Promise<PlanView> {
  const { api, flags } = context;
  const selector = parseReleaseFlag(context, releaseFlag);
  const key = `${selector.namespace}/${selector.name}`;
  const live = await api.release(key);
  if (!live) throw new InputError(`HelmRelease ${key} does not exist`);
  const userValues = await readValuesFlags(flags, selector);
  const file = userValues.release;
  if (file && (file.metadata.name !== selector.name || !matchesNamespace(file, selector.namespace)))
    throw new InputError(`--release is ${key}, and the file has HelmRelease ${keyOf(file.metadata)}`);
  if (file && !path && chartNamedBy(file) !== chartNamedBy(live))
    throw new InputError(`the file names ${chartNamedBy(file)}, and the cluster ${chartNamedBy(live)}; pass the chart`);

  const release = withReleaseName(file ? afterApply(live, file) : live, flags.releaseName);
  const ownConfig = readConfig(release);
  const { policy = 'CreateReplace' } = ownConfig;
  if (ownConfig.policy === undefined && readConfig(live).policy === undefined)
    warn(`HelmRelease ${key} has no crds.policy, so the sidecar leaves it alone. This is what CreateReplace would do`);
  if (policy === 'invalid') return planView(key, invalidOutcome(ownConfig));
  const config = configFor(ownConfig, flags);

  try {
    // The file's values replace the cluster's. The source stays that of the live release, because the file may name its
    // own in a way that only kustomize resolves.
    const { chart, chartRef } = live.spec;
    const spec = { ...release.spec, chart, chartRef, ...(file && { values: {}, valuesFrom: [] }) };
    const inputs = await releaseInputs(context, { ...release, spec }, path);
    if ('waiting' in inputs) return planView(key, waitingOutcome(inputs, config));
    const clusterChart = {
      ...inputs,
      release,
      config,
      values: await valuesFor(context, userValues, release, inputs.values),
    };
    const isEdited = flags.values !== undefined || flags.set !== undefined || release !== live;
    return await planAndView(context, clusterChart, {
      policy,
      situation: path ? NEXT_UPGRADE : situationAtGate(clusterChart, isEdited),
    });
  } catch (error) {
    const outcome = failureOutcome(error, config);
    if (outcome.kind !== 'hold') throw error;
    warn(messageOf(error));
    return { ...planView(key, outcome), result: 'error' };
  }
}
