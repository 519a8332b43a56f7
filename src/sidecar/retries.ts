// helm-controller gives up on a release whose objects have a field that their CRD lacks, and waits for up to a quarter of
// an hour if it lacks the kind. This file follows such releases, and does `flux reconcile --reset` once the CRD has come.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { publishedSchemas } from '../apply/published-schemas.ts';
import { readConfig } from '../flux/annotations.ts';
import type { FluxApi } from '../flux/api.ts';
import { missingApisOf, type MissingApi } from '../flux/missing-apis.ts';
import { isReady, isSuspendedOrDeleted } from '../flux/release.ts';
import type { Targets } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { schemasToRetryWith, type NeededApi } from '../plan/release/retry.ts';
import { retriedReport } from '../report/retried.ts';
import type { Reporter } from './events/reporter.ts';
import { backoffMs } from './pacing.ts';
import type { Leadership } from './watch/leadership.ts';
import { Scheduler } from './watch/scheduler.ts';

export interface RetriesParts {
  readonly api: FluxApi;
  readonly targets: Targets;
  readonly reporter: Reporter;
  readonly leadership: Leadership;
  readonly isInScope: (release: HelmRelease) => boolean;
  readonly servedMarginMs: number;
  readonly log: Logger;
}

/** A schema is published a moment after its CRD changes, and a cluster's CRDs cannot always be watched. So checks repeat. */
const MOST_PAUSE_MS = 60_000;

export class Retries {
  readonly #parts: RetriesParts;
  readonly #scheduler: Scheduler;
  /** The releases that wait for a CRD, each with what it lacks and the number of checks since anything has changed. */
  readonly #waiting = new Map<string, { missing: readonly MissingApi[]; checks: number }>();

  constructor(parts: RetriesParts) {
    this.#parts = parts;
    this.#scheduler = new Scheduler(1, (key) => this.#check(key), parts.log);
  }

  get busy(): number {
    return this.#scheduler.busy;
  }

  releaseChanged(key: string): void {
    this.#waiting.delete(key);
    this.#scheduler.now(key);
  }

  crdChanged(name: string): void {
    const group = name.slice(name.indexOf('.') + 1);
    for (const [key, { missing }] of this.#waiting)
      if (missing.some(({ apiVersion }) => apiVersion.startsWith(`${group}/`))) this.releaseChanged(key);
  }

  stop(): void {
    this.#scheduler.stop();
  }

  async #check(key: string): Promise<void> {
    const { api, reporter, leadership, isInScope } = this.#parts;
    const release = await api.release(key);
    if (release && leadership.isLeader && isReady(release)) await reporter.forgetRetries(release);
    const isFollowed = release && isInScope(release) && !isSuspendedOrDeleted(release) && readConfig(release).policy;
    const missing = isFollowed ? missingApisOf(release) : [];
    if (!release || missing.length === 0) return void this.#waiting.delete(key);

    const { checks = 0 } = this.#waiting.get(key) ?? {};
    this.#waiting.set(key, { missing, checks: checks + 1 });
    this.#scheduler.later(key, backoffMs(checks, MOST_PAUSE_MS));
    if (leadership.isLeader) await this.#retryIfServed(release, missing);
  }

  async #retryIfServed(release: HelmRelease, missing: readonly MissingApi[]): Promise<void> {
    const { targets, reporter, servedMarginMs } = this.#parts;
    const { client } = await targets.of(release);
    const needed: NeededApi[] = [];
    for (const [apiVersion, apis] of Map.groupBy(missing, (api) => api.apiVersion)) {
      const schemas = await publishedSchemas(client, apiVersion);
      needed.push(...apis.map((api) => ({ ...api, schema: schemas.get(api.kind) })));
    }
    const schemaIds = schemasToRetryWith(needed, reporter.annotationStateOf(release).retriedWith);
    if (schemaIds.length === 0) return;
    // The schema came from one API server, and Helm may ask another.
    await sleep(servedMarginMs);
    await reporter.retry(release, schemaIds, retriedReport(missing));
  }
}
