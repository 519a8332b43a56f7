// `flux-crds plan --release` plans a HelmRelease as the gate would now. If the files of -f have the HelmRelease or its
// source too, the plan is for the moment after those files are applied. `plan -f FILE` takes the name from the file.
import { InputError, messageOf, TransientError } from '../../errors.ts';
import { readConfig } from '../../flux/annotations.ts';
import { hasAttempted, isAtRest, releaseKey, type Waiting } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { readValues } from '../../flux/values.ts';
import { keyOf } from '../../kube/objects.ts';
import type { ClusterChart } from '../../observe/cluster/charts.ts';
import type { LoadedChart } from '../../observe/collector.ts';
import { NEXT_UPGRADE, type Situation } from '../../plan/release/write-permission.ts';
import { hasDeletion } from '../../report/leaving.ts';
import { failureOutcome, invalidOutcome, waitingOutcome } from '../../report/outcome.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { chartFromArgument } from '../chart-flags.ts';
import { checkNamespace, matchesNamespace } from '../release-file.ts';
import { warn } from '../terminal.ts';
import { readValuesFlags, type UserValues } from '../values-flags.ts';
import { afterApply, configFor, planAndView, valuesFor, withReleaseName, type PlanContext } from './context.ts';
import { bareRelease } from './likely-release.ts';
import { findNextChart, type NextChart } from './next-chart.ts';

interface SelectedRelease {
  /** The HelmRelease once the files are applied. */
  readonly release: HelmRelease;
  /** Undefined if only a file has the HelmRelease. */
  readonly live: HelmRelease | undefined;
  readonly userValues: UserValues;
}

async function releaseInputs(
  { api, settings, observer }: PlanContext,
  release: HelmRelease,
  next: NextChart,
): Promise<Pick<ClusterChart, keyof LoadedChart | 'values' | 'target'> | Waiting> {
  if ('loaded' in next)
    return {
      ...next.loaded,
      values: await readValues(api.client, release, settings),
      target: await observer.targets.of(release),
    };
  const spec = { ...release.spec, chart: next.chart, chartRef: next.chartRef };
  const inputs = await observer.inputs.read({ ...release, spec });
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

async function selectByFlag(context: PlanContext, releaseFlag: string): Promise<SelectedRelease> {
  const selector = parseReleaseFlag(context, releaseFlag);
  const key = keyOf(selector);
  const live = await context.api.release(key);
  if (!live) throw new InputError(`HelmRelease ${key} does not exist`);
  const userValues = await readValuesFlags(context.flags, selector, live);
  const file = userValues.release;
  if (file && (file.metadata.name !== selector.name || !matchesNamespace(file, selector.namespace)))
    throw new InputError(`--release is ${key}, and the file has HelmRelease ${keyOf(file.metadata)}`);
  return { release: file ? afterApply(live, file) : live, live, userValues };
}

async function selectByFile({ api, flags, namespace }: PlanContext): Promise<SelectedRelease> {
  const userValues = await readValuesFlags(flags, { name: flags.releaseName, namespace: flags.namespace });
  const file = userValues.release;
  if (!file) throw new InputError('-f has no HelmRelease, so name a chart, or a HelmRelease with --release');
  checkNamespace(file, flags.namespace);
  const newRelease = bareRelease(file.metadata.namespace || namespace, file.metadata.name);
  const live = await api.release(releaseKey(newRelease));
  // A file often leaves its namespace to a kustomization. A plan for a new release would then miss what leaves the real
  // one.
  if (!live && !file.metadata.namespace && !flags.namespace)
    throw new InputError(
      `the file names no namespace, and HelmRelease ${releaseKey(newRelease)} does not exist; give the namespace with -n`,
    );
  if (!live) warn(`HelmRelease ${releaseKey(newRelease)} does not exist, so this is the plan for a new release`);
  return { release: afterApply(live ?? newRelease, file), live, userValues };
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

/** If `path` is given, the chart there replaces the release's own. */
export async function planRelease(context: PlanContext, [path]: readonly string[]): Promise<PlanView> {
  const { flags } = context;
  const selected = await (flags.release === undefined ? selectByFile(context) : selectByFlag(context, flags.release));
  const { live, userValues } = selected;
  const release = withReleaseName(selected.release, flags.releaseName);
  const key = releaseKey(release);
  const ownConfig = readConfig(release);
  const { policy = 'CreateReplace' } = ownConfig;
  const losesPolicy = ownConfig.policy === undefined && live !== undefined && readConfig(live).policy !== undefined;
  if (ownConfig.policy === undefined && !losesPolicy)
    warn(
      `HelmRelease ${key} has no crds.policy, so the sidecar leaves it alone. Deletions apart, this is what CreateReplace would do`,
    );
  if (policy === 'invalid') return planView(key, invalidOutcome(ownConfig));
  const config = configFor(ownConfig, flags);
  // The gate passes a release without `crds.policy`, whatever its chart would lose.
  const neverHeld = ownConfig.policy === undefined && { held: null };
  const mayChangeChart = !path && (flags.chartVersion !== undefined || userValues.objects.length > 0);
  const fromSource = mayChangeChart ? await findNextChart(context, release, live, userValues.objects) : release.spec;

  try {
    const next = path ? { loaded: await chartFromArgument(path, flags) } : fromSource;
    // If the files have Kubernetes objects, `valuesFor` composes the release's values, since those objects may hold
    // some.
    const spec = { ...release.spec, ...(userValues.objects.length > 0 && { values: {}, valuesFrom: [] }) };
    const inputs = await releaseInputs(context, { ...release, spec }, next);
    if ('waiting' in inputs) return planView(key, waitingOutcome(inputs, config));
    const values = await valuesFor(context, userValues, release, { base: inputs.values, hasValuesFiles: !path });
    const chart = { ...inputs, release, config, values };
    const isEdited = flags.values !== undefined || flags.set !== undefined || release !== live;
    const situation = 'loaded' in next ? NEXT_UPGRADE : situationAtGate(chart, isEdited);
    const output = await planAndView(context, chart, { policy, situation });
    if (losesPolicy && hasDeletion(output))
      warn('the file has no crds.policy. If a kustomization adds one, pass the output of kustomize build instead');
    return { ...output, ...neverHeld, release: key };
  } catch (error) {
    const outcome = failureOutcome(error, config);
    if (outcome.kind !== 'hold') throw error;
    warn(messageOf(error));
    return { ...planView(key, outcome), ...neverHeld, result: 'error' };
  }
}
