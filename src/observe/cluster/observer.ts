import type { ChartObject } from '../../chart/collect.ts';
import type { Programs } from '../../chart/render/render.ts';
import { mapConcurrently } from '../../concurrency.ts';
import { helmReleaseOf } from '../../crd/marks.ts';
import { hasStatus, InputError } from '../../errors.ts';
import { baseVersion } from '../../flux/annotations.ts';
import type { FluxApi } from '../../flux/api.ts';
import type { Artifacts } from '../../flux/artifacts.ts';
import { overwritesCrds } from '../../flux/helm-storage.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { Targets } from '../../flux/targets.ts';
import {
  helmNamesOf,
  historyOf,
  isAtRest,
  isInstalled,
  isUninstalling,
  progressOf,
  reinstallCause,
} from '../../flux/release.ts';
import { conditionOf } from '../../flux/types.ts';
import type { CrdFacts, Facts, Failure } from '../../plan/facts.ts';
import { intentOf, type Intent } from '../../plan/intent.ts';
import { judge } from '../../plan/judge.ts';
import { plan, type Plan } from '../../plan/plan.ts';
import { appliedDespiteExclusion, enteringManifest, isAppliedByOthers } from '../applied-by-helm.ts';
import { ChartReader, type CollectedCrds, type ClusterChart } from './charts.ts';
import { leftOutOf } from '../collector.ts';
import { CrdReader, listOwned, type CrdContext } from './live-crds.ts';
import { isLargeNewSet } from './dry-run.ts';
import { InputReader } from './inputs.ts';
import { cacheValidatorsOf, type CacheValidators } from './outcome-cache.ts';
import { supply, type NeedContext } from '../needs.ts';
import { OtherOwners, type OtherOwnerSources } from './other-owners.ts';
import { readRemediation, readUninstall } from './foreign-objects.ts';
import { WarningChecks } from '../warning-checks.ts';

/** What the caller knows, and the HelmRelease does not tell. */
export interface PlanOptions extends Pick<Intent, 'policy' | 'templatesAreHelms'> {
  /** Helm has deployed this very chart with these values. */
  readonly deployed: boolean;
  /** The gate is there to stop helm-controller. */
  readonly gated: boolean;
  readonly asOwner?: boolean;
  readonly skipDryRun?: boolean;
  /** The writes follow at once, and a rejection leads to a new plan. So a write may be its own check. */
  readonly mayJustTry?: boolean;
  /** Nobody waits for the answer, and a watch makes up for a read that lags. */
  readonly mayLag?: boolean;
  /** How long the checks that only feed a warning may take in all. Without it they run to their end. */
  readonly warningChecksMs?: number;
  readonly recollect?: CrdContext['recollect'];
  readonly migrationOf?: CrdContext['migrationOf'];
  readonly onOtherRelease?: OtherOwnerSources['onOtherRelease'];
}

export interface Observed {
  readonly plan: Plan;
  /** Undefined if the plan rests on there being no object in the way, which nothing cheap can confirm. */
  readonly basis: CacheValidators | undefined;
  /** Its writes have had no dry run. */
  readonly untried: boolean;
  /** A fact could not be read, and the plan has done without it. */
  readonly incomplete: boolean;
}

function intentFor({ release, config, identity }: ClusterChart, occasion: PlanOptions, nativeApplies: boolean): Intent {
  const { policy, templatesAreHelms, deployed, asOwner = false } = occasion;
  const { namespace, name } = release.metadata;
  const hasHistory = historyOf(release).length > 0;
  // The uninstall of a reinstall shows in no condition. It has not begun while helm-controller waits at the gate.
  const mayBeReinstalling =
    reinstallCause(release, identity.name) !== undefined && (templatesAreHelms || !occasion.gated);
  return intentOf(
    { hasHistory, version: progressOf(release, identity), deployed, atRest: isAtRest(release) },
    {
      policy,
      release: { namespace, name, ...helmNamesOf(release) },
      chart: { name: identity.name, version: identity.version },
      lossAccepted: config.force === baseVersion(identity.version),
      migrates: config.migrate === true,
      templatesAreHelms,
      servesTemplates: config.templates === 'serve' && !deployed,
      helmIsBusy: conditionOf(release, 'Ready')?.status === 'Unknown',
      helmIsUninstalling: isUninstalling(release) || mayBeReinstalling,
      nativeApplies,
      asOwner,
    },
  );
}

/** Reads the facts that a plan asks for. `run` and `plan` both go through it, so they cannot disagree. */
export class Observer {
  readonly api: FluxApi;
  readonly inputs: InputReader;
  readonly charts: ChartReader;
  readonly crds = new CrdReader();
  readonly #targets: Targets;
  readonly #settings: ManagerSettings;

  constructor(api: FluxApi, settings: ManagerSettings, artifacts: Artifacts, programs: Programs) {
    this.api = api;
    this.#settings = settings;
    this.#targets = new Targets(api.client, settings);
    this.inputs = new InputReader(api, settings);
    this.charts = new ChartReader(artifacts, settings, programs);
  }

  /** Nothing is written. */
  async observe(
    job: ClusterChart,
    { entries, mayTemplate, renderFailure, render }: CollectedCrds,
    occasion: PlanOptions,
  ): Promise<Observed> {
    const { release, target, config } = job;
    const overwrites =
      occasion.gated && (await overwritesCrds(target.client, release, job.identity.name, this.#settings));
    const intent = intentFor(job, occasion, overwrites);
    const otherOwners = new OtherOwners({
      ...occasion,
      api: this.api,
      inputs: this.inputs,
      charts: this.charts,
      target,
    });
    const warningChecks = new WarningChecks(occasion.warningChecksMs);
    const sources = { api: this.api, targets: this.#targets, target, otherOwners, warningChecks };
    const context: NeedContext = { ...occasion, ...sources, job, render, intent, release, witnesses: [] };
    const renderFailures: Failure[] = renderFailure ? [renderFailure] : [];
    // A fault of a templated CRD may be one of our render. If it is not, Helm fails too.
    const excuse = ({ templated }: ChartObject, error: unknown): [] => {
      if (!templated || !(error instanceof InputError)) throw error;
      renderFailures.push({ message: error.message, lasting: true });
      return [];
    };
    for (const entry of entries.filter(({ status }) => status === 'unsupported'))
      excuse(entry, new InputError(`${entry.file}: CRD ${entry.manifest.name} cannot be applied: ${entry.reason}`));

    const included = entries.filter((entry) => entry.status === 'included' || isAppliedByOthers(entry, job, intent));
    const owned = await listOwned(target.client, intent.release).catch((error: unknown) => {
      // A chart without CRDs needs no permission on them.
      if (included.length > 0 || !hasStatus(error, 403)) throw error;
      return undefined;
    });
    const untried = occasion.mayJustTry === true && !owned?.length && (await isLargeNewSet(included, intent, target));
    const reading = { ...context, skipDryRun: occasion.skipDryRun || untried, cached: occasion.mayLag ? owned : [] };
    const read = await mapConcurrently(included, (entry) =>
      this.#complete(entry, reading).catch((error: unknown) => excuse(entry, error)),
    );
    const helmHasCrds = mayTemplate || (config.templates !== 'ignore' && owned?.some(helmReleaseOf));
    const uninstall =
      helmHasCrds && isInstalled(release) && intent.policy !== 'Skip' && !intent.asOwner
        ? await readUninstall(job, this.charts, context)
        : undefined;
    const entering = enteringManifest(entries, read.flat(), intent);
    const remediation = await readRemediation(job, entering, this.#settings, context.witnesses);
    const facts: Facts = {
      uninstall,
      remediation,
      crds: [...read.flat(), ...(await this.#readExcluded(entries, reading))],
      leftOut: leftOutOf(entries),
      owned: (owned ?? []).map((metadata) => ({
        metadata,
        excluded: config.exclusion.match(metadata.name) !== undefined,
      })),
      rendered: config.templates !== 'ignore' && renderFailures.length === 0,
      renderFailures,
    };
    const planned = plan(intent, facts);
    if (planned.kind === 'needs') throw new Error(`the plan lacks facts on ${planned.needs[0]?.crd ?? ''}`);

    const incomplete = otherOwners.unreachable || uninstall?.failure?.lasting === false;
    return { plan: planned, basis: cacheValidatorsOf(planned, facts, owned, context.witnesses), untried, incomplete };
  }

  /** These facts only feed a warning, and the release may have no right to read them. So no failure stops it. */
  async #readExcluded(entries: readonly ChartObject[], context: NeedContext): Promise<CrdFacts[]> {
    const applied = await appliedDespiteExclusion(entries, context).catch(() => []);
    // A loss that holds nothing is no part of what the plan rests on.
    const aside = { ...context, witnesses: [] };
    return (await mapConcurrently(applied, (entry) => this.#complete(entry, aside).catch(() => []))).flat();
  }

  /** Meets the needs of one CRD while it is parsed, so that few are in memory at once. */
  async #complete(entry: ChartObject, context: NeedContext): Promise<CrdFacts> {
    let reading = await this.crds.read(entry, context);
    for (;;) {
      const answer = judge(context.intent, reading.facts);
      if (!('need' in answer)) return reading.facts;
      const more = await supply(answer, reading, context);
      reading = more ? { ...reading, facts: { ...reading.facts, ...more } } : await this.crds.readWhole(entry, context);
    }
  }
}
