import type { Programs } from '../../chart/render/render.ts';
import { lazy } from '../../concurrency.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { Artifacts } from '../../flux/artifacts.ts';
import { readGuardedNamespaces } from '../../flux/guard.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { LOCAL_CLUSTER, Targets } from '../../flux/targets.ts';
import type { Plan } from '../../plan/plan.ts';
import { isWrite } from '../../plan/verdict.ts';
import type { CollectedCrds } from '../collector.ts';
import type { ObserveOptions } from '../context.ts';
import { observe, planFrom } from '../observe.ts';
import { ChartReader, type ClusterChart } from './charts.ts';
import { clusterSource, type ClusterOptions } from './cluster-source.ts';
import { InputReader } from './inputs.ts';
import { LiveCrds } from './live-crds.ts';
import { OtherOwners } from './other-owners.ts';
import { cacheValidatorsOf, liveCrdsOf, type CacheValidators, type CrdsByName } from './validators.ts';
import { PendingRevisions } from './pending-revisions.ts';

export type PlanOptions = ObserveOptions & ClusterOptions;

export interface ClusterPlan {
  readonly plan: Plan;
  /** While these stay unchanged, so does the plan. Undefined if no cheap request can confirm the plan. */
  readonly validators: CacheValidators | undefined;
  /** The CRDs as the plan has found them. */
  readonly liveCrds: CrdsByName;
  /** The plan's writes have had no dry run, because they only create or widen a large set of CRDs. */
  readonly skippedDryRun: boolean;
  /** A fact could not be read, and the plan has done without it. */
  readonly incomplete: boolean;
  /** The plan depends on an owner or a user of a CRD that no watch shows. */
  readonly dependsOnUnwatched: boolean;
}

type GuardCovers = (namespace: string) => Promise<boolean>;

/** A command asks the cluster once which namespaces the guard covers, and only if a plan needs to know. */
function guardInCluster({ client }: FluxApi): GuardCovers {
  const read = lazy(() => readGuardedNamespaces(client));
  return async (namespace) => (await read())(namespace);
}

/** Plans the releases of one cluster, and holds the readers and caches that those plans share. */
export class Observer {
  readonly api: FluxApi;
  readonly settings: ManagerSettings;
  readonly targets: Targets;
  readonly inputs: InputReader;
  readonly charts: ChartReader;
  readonly pendingRevisions: PendingRevisions;
  readonly crds = new LiveCrds();
  readonly guardCovers: GuardCovers;

  constructor(
    api: FluxApi,
    settings: ManagerSettings,
    artifacts: Artifacts,
    programs: Programs,
    guardCovers = guardInCluster(api),
  ) {
    this.api = api;
    this.guardCovers = guardCovers;
    this.settings = settings;
    this.targets = new Targets(api.client, settings);
    this.inputs = new InputReader(api, settings, this.targets);
    this.charts = new ChartReader(artifacts, settings, programs);
    this.pendingRevisions = new PendingRevisions(api, artifacts);
  }

  /** Whether the HelmRelease in a local CRD's labels is known to have stopped shipping it. */
  async hasLeftRelease(crd: CrdMetadata): Promise<boolean> {
    const { api, settings, charts, targets } = this;
    const target = { client: api.client, cluster: LOCAL_CLUSTER, key: LOCAL_CLUSTER };
    return (await new OtherOwners({ api, settings, charts, targets, target }).of(crd, true))?.ships === false;
  }

  /** Reads the release's facts from the cluster and makes its plan. Nothing is written. */
  async plan(chart: ClusterChart, collected: CollectedCrds, options: PlanOptions): Promise<ClusterPlan> {
    const source = clusterSource(this, chart, collected.objects, options);
    const observed = await observe(source, chart, collected, options);
    const plan = planFrom(observed);
    const skipped = source.withoutDryRun;
    // A write that does more than widen must not happen if the API server is going to reject another.
    const doesMore = plan.crds.some(
      ({ name, verdict }) => isWrite(verdict) && verdict.action !== 'relabel' && !skipped.has(name),
    );
    if (skipped.size > 0 && doesMore) return this.plan(chart, collected, { ...options, dryRun: 'always' });
    return {
      plan,
      validators: cacheValidatorsOf(plan, observed.facts, source.reads),
      liveCrds: liveCrdsOf(observed.facts, source.reads),
      skippedDryRun: skipped.size > 0,
      incomplete: source.otherOwners.unreachable || plan.uninstall?.failure?.lasting === false,
      dependsOnUnwatched: source.reads.unwatched.length > 0,
    };
  }
}
