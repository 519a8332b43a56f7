// What the plans of a chart, of a HelmRelease and of plain CRDs share.
import { dryRunMarks } from '../apply/apply.ts';
import type { Exclusion } from '../chart/exclusion.ts';
import { InputError } from '../errors.ts';
import { readConfig, type ReleaseConfig } from '../flux/annotations.ts';
import { fluxCrdPolicyFields, releaseKey } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { findInCluster } from '../flux/values.ts';
import type { JsonObject } from '../json.ts';
import { keyOf } from '../kube/objects.ts';
import type { ClusterChart } from '../observe/cluster/charts.ts';
import { readLeavingCrds } from '../observe/cluster/leaving-crds.ts';
import type { Observer } from '../observe/cluster/observer.ts';
import type { ObserveOptions } from '../observe/context.ts';
import { helmWillAct } from '../plan/intent.ts';
import { worstResult } from '../plan/result.ts';
import { hasDeletion, withLeavingCrds } from '../report/leaving.ts';
import { planOutcome } from '../report/outcome.ts';
import { planView, type PlanView } from '../report/plan-view.ts';
import { grantFor } from '../report/refusals.ts';
import { matchesName, matchesNamespace, selectRelease } from './release-file.ts';
import { releaseValues, type UserFiles } from './user-files.ts';

/** The flags that say what to plan, under their own names. */
export interface PreviewFlags {
  readonly release?: string;
  readonly releaseName?: string;
  readonly namespace?: string;
  readonly chartVersion?: string;
  readonly templates?: boolean;
  readonly skipDryRun?: boolean;
  readonly kustomizeBinary: string;
}

export interface PlanContext extends PreviewFlags {
  readonly observer: Observer;
  readonly files: UserFiles;
  /** From --exclude. */
  readonly exclusion: Exclusion | undefined;
  /** The namespace of -n, or else that of the kubeconfig's context. */
  readonly defaultNamespace: string;
  readonly warn: (message: string) => void;
}

const UNKNOWN_DELETIONS = 'whether Helm deletes CRDs of this release, since the chart cannot be rendered';

/** Returns the HelmRelease of the -f files, if they have one. Of several, the flags and the chart's name pick one. */
export function releaseInFiles(
  { files, releaseName, namespace }: PlanContext,
  chart?: string,
): HelmRelease | undefined {
  const release = selectRelease(files.objects, { name: releaseName, namespace, chart });
  if (release && namespace && !matchesNamespace(release, namespace))
    throw new InputError(`--namespace is ${namespace}, and the file has HelmRelease ${keyOf(release.metadata)}`);
  return release;
}

/**
 * Returns the release as it will be once its file is applied, with its status and so its history. If the release does
 * not have that name yet, --release-name counts as a change of its `spec.releaseName`.
 */
export function afterEdits(release: HelmRelease, file: HelmRelease | undefined, releaseName?: string): HelmRelease {
  const metadata = { ...release.metadata, annotations: file?.metadata.annotations };
  const applied = file ? { ...release, metadata, spec: file.spec } : release;
  return matchesName(applied, releaseName) ? applied : { ...applied, spec: { ...applied.spec, releaseName } };
}

/** --templates and --exclude override the release's annotations. */
export const configFor = (config: ReleaseConfig, { templates, exclusion }: PlanContext): ReleaseConfig => ({
  ...config,
  templates: templates ? 'serve' : config.templates,
  exclusion: exclusion ?? config.exclusion,
});

export const valuesFor = (
  { observer: { api, settings }, files, warn }: PlanContext,
  release: HelmRelease,
  hasValuesFiles: boolean,
): Promise<JsonObject> =>
  releaseValues(files, release, { find: findInCluster(api.client, release), settings, hasValuesFiles, warn });

/**
 * Plans the chart. An incomplete plan has the result `error`, although the sidecar would let the release go on. A
 * release without a policy is planned as under CreateReplace, but only its own annotations can protect a CRD that
 * leaves it.
 */
export async function planAndView(
  context: PlanContext,
  chart: ClusterChart & { config: ReleaseConfig },
  options: ObserveOptions,
): Promise<PlanView> {
  const { observer, skipDryRun, warn } = context;
  const collected = await observer.charts.collect(chart);
  const dryRun = skipDryRun ? 'never' : 'always';
  const { plan, incomplete } = await observer.plan(chart, collected, { ...options, dryRun });
  if (plan.kind === 'steps' && !skipDryRun) await dryRunMarks(plan.steps, chart.target.client);
  if (incomplete && plan.crds.some(({ owner }) => owner.kind === 'other'))
    warn("another release's chart cannot be read, so it counts as the owner of its CRDs even if it has dropped them");
  const leaving = helmWillAct(plan.intent)
    ? await readLeavingCrds(observer.charts, chart, collected, configFor(readConfig(chart.release), context))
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

/** Names the settings that a kustomization often adds, so that a file may lack them although the cluster has them. */
function addedSettingsOf(release: HelmRelease): Set<string> {
  const notSkipped = fluxCrdPolicyFields(release);
  const skipped = ['spec.install.crds', 'spec.upgrade.crds'].filter((field) => !notSkipped.includes(field));
  return new Set([...(readConfig(release).policy ? ['crds.policy'] : []), ...skipped.map((field) => `${field}: Skip`)]);
}

/** Says how far a plan holds for a HelmRelease. `live` is that release in the cluster, before any edit. */
export function withCaveats(view: PlanView, release: HelmRelease, live: HelmRelease, { warn }: PlanContext): PlanView {
  const lost = [...addedSettingsOf(live).difference(addedSettingsOf(release))].join(' and ');
  if (lost && (view.result === 'refused' || hasDeletion(view)))
    warn(`the file lacks ${lost}. If a kustomization adds that, pass the output of kustomize build instead`);
  if (readConfig(release).policy) return view;
  if (!readConfig(live).policy)
    warn(
      `HelmRelease ${releaseKey(release)} has no crds.policy, so the sidecar leaves it alone. Deletions apart, this is what CreateReplace would do`,
    );
  // The gate passes a release without `crds.policy`, whatever its chart would lose.
  return { ...view, held: null };
}
