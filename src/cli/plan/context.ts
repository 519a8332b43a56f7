import type { ReleaseConfig } from '../../flux/annotations.ts';
import { FluxApi } from '../../flux/api.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { releaseKey, withNativeSkip } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { findInCluster } from '../../flux/values.ts';
import type { JsonObject } from '../../json.ts';
import type { ClusterChart } from '../../observe/cluster/charts.ts';
import type { Observer } from '../../observe/cluster/observer.ts';
import type { ObserveOptions } from '../../observe/context.ts';
import { planOutcome } from '../../report/outcome.ts';
import { grantFor } from '../../report/refusals.ts';
import { exclusionFromFlags, type ChartFlags } from '../chart-flags.ts';
import type { ClusterFlags } from '../cluster-flags.ts';
import { planView, type PlanView } from '../../report/plan-view.ts';
import { isNamed } from '../release-file.ts';
import { warn } from '../terminal.ts';
import type { Given } from '../values-flags.ts';

// What `plan CHART` and `plan --release` share.

export interface PlanFlags extends ChartFlags, ClusterFlags {
  readonly release?: string;
  readonly fluxNamespace: string;
  readonly kustomizeBinary: string;
  readonly sourceAddr?: string;
  readonly skipDryRun?: boolean;
  readonly output: 'table' | 'json';
}

export interface Context {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly observer: Observer;
  readonly flags: PlanFlags;
  /** That of -n, or else of the kubeconfig's context. */
  readonly namespace: string;
}

/** A plan that could not be made in full is an error, although the sidecar would let the release go on. */
export async function viewOf(
  { observer, flags }: Context,
  job: ClusterChart & { config: ReleaseConfig },
  options: ObserveOptions,
): Promise<PlanView> {
  const collected = await observer.charts.collect(job);
  const dryRun = flags.skipDryRun ? 'never' : 'always';
  const { plan: made, incomplete } = await observer.plan(job, collected, { ...options, dryRun });
  if (incomplete && made.crds.some(({ owner }) => owner.kind === 'other'))
    warn("another release's chart cannot be read, so it counts as the owner of its CRDs even if it has dropped them");
  const key = flags.release === undefined ? undefined : releaseKey(job.release);
  const view = planView(key, planOutcome(made, job.release, job.config), made);
  const fault = made.renderFailures[0]?.message ?? made.crds.map(grantFor).find(Boolean);
  if (fault) warn(fault);
  const onlyWarns = job.config.templates === 'check' && fault === made.renderFailures[0]?.message;
  return fault && !onlyWarns ? { ...view, result: 'error' } : view;
}

export function configFor(own: ReleaseConfig, flags: PlanFlags): ReleaseConfig {
  return {
    ...own,
    templates: flags.templates ? 'serve' : own.templates,
    exclusion: flags.exclude ? exclusionFromFlags(flags) : own.exclusion,
  };
}

/** The release once the file is applied. It keeps its history. */
export function afterApply(release: HelmRelease, file: HelmRelease): HelmRelease {
  const metadata = { ...release.metadata, annotations: file.metadata.annotations };
  return withNativeSkip({ ...release, metadata, spec: file.spec });
}

/** A name that the release does not have yet is a change of its `spec.releaseName`. */
export const renamed = (release: HelmRelease, releaseName: string | undefined): HelmRelease =>
  isNamed(release, releaseName) ? release : { ...release, spec: { ...release.spec, releaseName } };

export const valuesFor = (
  { api, settings }: Context,
  given: Given,
  release: HelmRelease,
  base?: JsonObject,
): Promise<JsonObject> =>
  given.values({ base, settings, namespace: release.metadata.namespace, find: findInCluster(api.client, release) });
