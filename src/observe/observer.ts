import type { Entry } from '../chart/collect.ts';
import { mapConcurrently } from '../concurrency.ts';
import { expectationFor } from '../crd/expectation.ts';
import { hasStatus, InputError } from '../errors.ts';
import { baseVersion } from '../flux/annotations.ts';
import type { FluxApi } from '../flux/api.ts';
import type { Artifacts } from '../flux/artifacts.ts';
import type { ManagerSettings } from '../flux/manager-settings.ts';
import { helmNamesOf, historyOf, isAtRest, nativePolicies, progressOf } from '../flux/release.ts';
import { crdPath } from '../kube/objects.ts';
import type { CrdFacts, Facts, Need, RenderFailure } from '../plan/facts.ts';
import { intentOf, type Intent } from '../plan/intent.ts';
import { judge } from '../plan/judge.ts';
import { plan, type Plan } from '../plan/plan.ts';
import { ChartReader, type Collected, type Job } from './charts.ts';
import { CrdReader, listOwned, type CrdContext, type CrdReading } from './crds.ts';
import { dryRun } from './dry-run.ts';
import { InputReader } from './inputs.ts';
import type { Basis, Observation } from './memo.ts';
import { Claimants, type ClaimantSources } from './owners.ts';
import { inspectObjects } from './stored-objects.ts';

/** What the caller knows, and the HelmRelease does not tell. */
export interface Occasion extends Pick<Intent, 'policy' | 'templatesAreHelms'> {
  /** Helm has deployed this very chart with these values. */
  readonly deployed: boolean;
  /** The gate is there to stop helm-controller. */
  readonly gated: boolean;
  readonly asOwner?: boolean;
  readonly skipDryRun?: boolean;
  readonly recollect?: CrdContext['recollect'];
  readonly onClaimant?: ClaimantSources['onClaimant'];
}

export interface Observed {
  readonly plan: Plan;
  readonly basis: Basis;
  /** A fact could not be read, and the plan has done without it. */
  readonly incomplete: boolean;
}

interface Context extends CrdContext, Pick<Occasion, 'skipDryRun'> {
  readonly claimants: Claimants;
  readonly witnesses: Observation[];
}

function intentFor({ release, config, identity }: Job, occasion: Occasion): Intent {
  const { policy, templatesAreHelms, deployed, gated, asOwner = false } = occasion;
  const { namespace, name } = release.metadata;
  const hasHistory = historyOf(release).length > 0;
  return intentOf(
    { hasHistory, version: progressOf(release, identity), deployed, atRest: isAtRest(release) },
    {
      policy,
      release: { namespace, name, ...helmNamesOf(release) },
      chart: { name: identity.name, version: identity.version },
      forced: config.force === baseVersion(identity.version),
      templatesAreHelms,
      nativeApplies: gated && nativePolicies(release).length > 0,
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

  constructor(api: FluxApi, settings: ManagerSettings, artifacts: Artifacts, helmBinary: string) {
    this.api = api;
    this.inputs = new InputReader(api, settings);
    this.charts = new ChartReader(artifacts, settings, helmBinary);
  }

  /** Nothing is written. */
  async observe(job: Job, { entries, renderFailure }: Collected, occasion: Occasion): Promise<Observed> {
    const { release, target, config } = job;
    const intent = intentFor(job, occasion);
    const claimants = new Claimants({ ...occasion, api: this.api, inputs: this.inputs, charts: this.charts, target });
    const context: Context = { ...occasion, intent, release, target, claimants, witnesses: [] };
    const renderFailures: RenderFailure[] = renderFailure ? [renderFailure] : [];
    // A fault of a templated CRD may be one of our render. If it is not, Helm fails too.
    const excuse = ({ templated }: Entry, error: unknown): [] => {
      if (!templated || !(error instanceof InputError)) throw error;
      renderFailures.push({ message: error.message, lasting: true });
      return [];
    };
    for (const entry of entries.filter(({ status }) => status === 'unsupported'))
      excuse(entry, new InputError(`${entry.file}: CRD ${entry.manifest.name} cannot be applied: ${entry.reason}`));

    const included = entries.filter(({ status }) => status === 'included');
    const owned = await listOwned(target.client, intent.release).catch((error: unknown) => {
      // A chart without CRDs needs no permission on them.
      if (included.length > 0 || !hasStatus(error, 403)) throw error;
      return undefined;
    });
    const read = await mapConcurrently(included, (entry) =>
      this.#complete(entry, context).catch((error: unknown) => excuse(entry, error)),
    );
    const facts: Facts = {
      crds: read.flat(),
      leftOut: entries
        .filter(({ status }) => status !== 'included')
        .map(({ manifest: { kind, name }, status, reason, file, templated }) => ({
          kind,
          name,
          status,
          reason,
          file,
          templated,
        })),
      owned: (owned ?? []).map((metadata) => ({
        metadata,
        excluded: config.exclusion.match(metadata.name) !== undefined,
      })),
      rendered: config.templates && renderFailures.length === 0,
      renderFailures,
    };
    const planned = plan(intent, facts);
    if (planned.kind === 'needs') throw new Error(`the plan lacks facts on ${planned.needs[0]?.crd ?? ''}`);

    const listed = new Set(owned?.map(({ resourceVersion }) => resourceVersion));
    const others = facts.crds
      .map(({ name, live }) => ({ path: crdPath(name), resourceVersion: live?.metadata.resourceVersion }))
      .filter(({ resourceVersion = '' }) => !listed.has(resourceVersion));
    const basis = { owned, observations: [...others, ...context.witnesses] };
    return { plan: planned, basis, incomplete: claimants.unreachable };
  }

  /** Meets the needs of one CRD while it is parsed, so that few are in memory at once. */
  async #complete(entry: Entry, context: Context): Promise<CrdFacts> {
    let reading = await this.crds.read(entry, context);
    for (;;) {
      const answer = judge(context.intent, reading.facts);
      if (!('need' in answer)) return reading.facts;
      const more = await this.#supply(answer, reading, context);
      reading = more ? { ...reading, facts: { ...reading.facts, ...more } } : await this.crds.readWhole(entry, context);
    }
  }

  /** Undefined if the CRD must first be read whole. */
  async #supply(wanted: Need, { facts, parsed }: CrdReading, context: Context): Promise<Partial<CrdFacts> | undefined> {
    const { client } = context.target;
    switch (wanted.need) {
      case 'claimant':
      case 'claimant-chart':
        return facts.live && { claimant: await context.claimants.of(facts.live.metadata, wanted.need !== 'claimant') };
      case 'objects': {
        if (!parsed?.live) return undefined;
        const { objects, witness } = await inspectObjects(
          client,
          parsed.live.spec,
          parsed.final,
          context.intent.release,
        );
        if (witness) context.witnesses.push(witness);
        return { objects };
      }
      case 'content': {
        if (!parsed) return undefined;
        const { applied, dropsWebhook } = parsed.target;
        const expectation = expectationFor(facts.name, applied, parsed.next.changes);
        return { content: { spec: JSON.stringify(applied), dropsWebhook, expectation } };
      }
      case 'dry-run': {
        if (context.skipDryRun) return { dryRun: { changesSpec: true } };
        const answer = await dryRun(client, wanted.write);
        return { dryRun: answer.dryRun, content: facts.content && { ...facts.content, spec: answer.spec } };
      }
    }
  }
}
