// What `plan CHART` and `plan --release` share.
import { dryRunMarks } from '../../apply/apply.ts';
import { readConfig, type ReleaseConfig } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { withNativeSkip } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { findInCluster } from '../../flux/values.ts';
import type { JsonObject } from '../../json.ts';
import type { ClusterChart } from '../../observe/cluster/charts.ts';
import { readLeavingCrds } from '../../observe/cluster/leaving-crds.ts';
import type { Observer } from '../../observe/cluster/observer.ts';
import type { ObserveOptions } from '../../observe/context.ts';
import { helmWillAct } from '../../plan/intent.ts';
import { worstResult } from '../../plan/result.ts';
import { withLeavingCrds } from '../../report/leaving.ts';
import { planOutcome } from '../../report/outcome.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { grantFor } from '../../report/refusals.ts';
import { exclusionFromFlags, type ChartFlags } from '../chart-flags.ts';
import type { ClusterFlags } from '../cluster-flags.ts';
import { matchesName } from '../release-file.ts';
import { warn } from '../terminal.ts';
import type { MergeOptions, UserValues } from '../values-flags.ts';

export interface PlanFlags extends ChartFlags, ClusterFlags {
  readonly release?: string;
  readonly chartVersion?: string;
  readonly fluxNamespace: string;
  readonly kustomizeBinary: string;
  readonly sourceAddr?: string;
  readonly skipDryRun?: boolean;
  readonly output: 'table' | 'json';
}

export interface PlanContext {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly observer: Observer;
  readonly flags: PlanFlags;
  /** The namespace of -n, or else that of the kubeconfig's context. */
  readonly namespace: string;
}

const UNKNOWN_DELETIONS = 'whether Helm deletes CRDs of this release, since the chart cannot be rendered';

/**
 * Plans the chart. An incomplete plan has the result `error`, although the sidecar would let the release go on. A
 * release without a policy is planned as under CreateReplace, but only its own annotations can protect a CRD that
 * leaves it.
 */
export async function planAndView(
  { observer, flags }: PlanContext,
  chart: ClusterChart & { config: ReleaseConfig },
  options: ObserveOptions,
): Promise<PlanView> {
  const collected = await observer.charts.collect(chart);
  const dryRun = flags.skipDryRun ? 'never' : 'always';
  const { plan, incomplete } = await observer.plan(chart, collected, { ...options, dryRun });
  if (plan.kind === 'steps' && !flags.skipDryRun) await dryRunMarks(plan.steps, chart.target.client);
  if (incomplete && plan.crds.some(({ owner }) => owner.kind === 'other'))
    warn("another release's chart cannot be read, so it counts as the owner of its CRDs even if it has dropped them");
  const leaving = helmWillAct(plan.intent)
    ? await readLeavingCrds(observer.charts, chart, collected, configFor(readConfig(chart.release), flags))
    : undefined;
  const outcome = planOutcome(plan, chart.release, chart.config);
  const view = withLeavingCrds(planView(undefined, outcome, plan), leaving?.crds ?? []);
  const fault = plan.renderFailures[0]?.message ?? plan.crds.map(grantFor).find(Boolean);
  if (fault) warn(fault);
  const onlyWarns = chart.config.templates === 'check' && fault === plan.renderFailures[0]?.message;
  if (fault && !onlyWarns) return { ...view, result: 'error' };
  if (!leaving?.isUnknown) return view;
  return { ...view, result: worstResult([view.result, 'error']), unknown: [...view.unknown, UNKNOWN_DELETIONS] };
}

/** --templates and --exclude override the release's annotations. */
export function configFor(config: ReleaseConfig, flags: PlanFlags): ReleaseConfig {
  return {
    ...config,
    templates: flags.templates ? 'serve' : config.templates,
    exclusion: flags.exclude ? exclusionFromFlags(flags) : config.exclusion,
  };
}

/** Returns the release as it will be once the file is applied. The release keeps its status, and so its history. */
export function afterApply(release: HelmRelease, releaseInFile: HelmRelease): HelmRelease {
  const metadata = { ...release.metadata, annotations: releaseInFile.metadata.annotations };
  return withNativeSkip({ ...release, metadata, spec: releaseInFile.spec });
}

/** If the release does not have this name yet, --release-name counts as a change of its `spec.releaseName`. */
export const withReleaseName = (release: HelmRelease, releaseName: string | undefined): HelmRelease =>
  matchesName(release, releaseName) ? release : { ...release, spec: { ...release.spec, releaseName } };

export const valuesFor = (
  { api, settings }: PlanContext,
  userValues: UserValues,
  release: HelmRelease,
  options: Pick<MergeOptions, 'base' | 'hasValuesFiles'> = {},
): Promise<JsonObject> =>
  userValues.values({
    ...options,
    settings,
    namespace: release.metadata.namespace,
    find: findInCluster(api.client, release),
  });
