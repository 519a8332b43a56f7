import type { Logger } from 'pino';
import { KeyedLock } from '../concurrency.ts';
import { messageOf } from '../errors.ts';
import { readConfig } from '../flux/annotations.ts';
import { releaseLogger } from '../flux/events.ts';
import { isHandlingRequests, isSuspendedOrDeleted, releaseKey, sourceKeyOf } from '../flux/release.ts';
import { conditionOf, type HelmRelease } from '../flux/types.ts';
import type { ReleaseInputs, ReadOptions } from '../observe/cluster/inputs.ts';
import type { AnnotationWriter } from './events/annotation-writer.ts';
import { isComplete } from '../plan/decision.ts';
import { configReports, failureOutcome, holdOf, waitingOutcome, type Outcome } from '../report/outcome.ts';
import { cachedOutcome, reconcileCrds } from './reconcile-crds.ts';
import type { ReconcileParts } from './reconcile.ts';
import { recheckDelayMs, wakeAfter } from './pacing.ts';
import type { TrackedRelease, TrackedReleases } from './state/tracked-release.ts';
import type { Scheduler } from './watch/scheduler.ts';

export interface ReconcilerParts extends ReconcileParts {
  readonly annotationWriter: AnnotationWriter;
  readonly releases: TrackedReleases;
  readonly scheduler: Scheduler;
  /** Whether the watch has already seen a newer version of the release than this one. */
  readonly isStale: (release: HelmRelease) => boolean;
  readonly isInScope: (release: HelmRelease) => boolean;
}

const STALE_RETRY_MS = 250;

interface Reconciled {
  readonly release: HelmRelease;
  readonly outcome: Outcome;
  readonly inputs?: ReleaseInputs;
  readonly start: number;
}

/**
 * Reconciles a release when the gate or the watch asks. This is the one place where outcomes become events, retries and
 * wake-ups of helm-controller.
 */
export class Reconciler {
  readonly #parts: ReconcilerParts;
  readonly #locks = new KeyedLock();

  constructor(parts: ReconcilerParts) {
    this.#parts = parts;
  }

  idle(): Promise<void> {
    return this.#locks.idle();
  }

  /** Reconciles a release for a request at the gate, which means that helm-controller may be about to act on it. */
  async fromGate(release: HelmRelease, readOptions: ReadOptions): Promise<Outcome> {
    const { releases, observer, reporter, scheduler, log } = this.#parts;
    const key = releaseKey(release);
    const source = sourceKeyOf(release);
    const tracked = releases.ensure(key, release.metadata.uid);
    const reconciled = await this.#withInputs(release, readOptions, async (inputs) => {
      const reconcile = { inputs, tracked, trigger: 'gate' } as const;
      const cached = await cachedOutcome(reconcile);
      const result = cached ?? (await this.#locks.run([key], () => reconcileCrds(this.#parts, reconcile)));
      if (result.kind !== 'pass') return result;
      // helm-controller read the release before the sidecar did, and may still act on the spec that was held.
      if (tracked.state.remembered.stoppedUninstall)
        return waitingOutcome({ waiting: 'helm-controller must first read it again' }, inputs.config);
      return cached !== undefined || (await observer.inputs.areCurrent(inputs))
        ? result
        : waitingOutcome({ waiting: 'its inputs changed during the work' }, inputs.config);
    });

    const { outcome, inputs } = reconciled;
    const before = tracked.state;
    const blockedSource =
      before.phase === 'turned-away' ? before.source : reporter.annotationStateOf(release).held && source;
    const passing = outcome.kind === 'pass';
    if (passing) tracked.on({ type: 'passed', inputs });
    else if (outcome.kind !== 'wait' || readOptions.isCaller || inputs)
      tracked.on({ type: 'turned-away', source, cause: holdOf(outcome)?.id, stopsUninstall: outcome.stopsUninstall });
    await this.#publish(tracked, reconciled, { passing });
    if (passing && blockedSource)
      void this.#wakeSiblings(key, blockedSource).catch((error: unknown) =>
        log.error({ source: blockedSource, error: messageOf(error) }, 'cannot wake helm-controller'),
      );
    // What the release waits for may have happened before it was marked as turned away, so it is checked again soon.
    if (outcome.kind === 'wait' && tracked.state.phase === 'turned-away') scheduler.later(key, 100);
    return inputs && outcome.kind === 'wait' ? { ...outcome, kind: 'retry' } : outcome;
  }

  /** Notes that the gate has answered "not yet" without an outcome, so that helm-controller is woken later. */
  turnAway(release: HelmRelease): void {
    const { releases, scheduler } = this.#parts;
    releases
      .ensure(releaseKey(release), release.metadata.uid)
      .on({ type: 'turned-away', source: sourceKeyOf(release) });
    scheduler.now(releaseKey(release));
  }

  /** Reconciles a release from the queue. */
  fromWatch(key: string): Promise<void> {
    return this.#locks.run([key], async () => {
      const { observer, releases, reporter, annotationWriter, leadership, isInScope } = this.#parts;
      const release = await observer.api.release(key);
      if (!release) annotationWriter.forget(key);
      if (!release || !isInScope(release)) return this.#forget(key);
      // The API server's answer is behind the watch, and the event that queued the release will not come again.
      if (this.#parts.isStale(release)) this.#parts.scheduler.later(key, STALE_RETRY_MS);
      const tracked = releases.ensure(key, release.metadata.uid);
      // A crash or an admission policy may have kept a hold out of `flux-crds/state`, but the Ready condition shows it.
      const showsHold =
        !tracked.state.remembered.lastReconcile && conditionOf(release, 'Ready')?.message?.includes('409 flux-crds:');
      if (leadership.isLeader && (reporter.annotationStateOf(release).held || showsHold))
        tracked.on({ type: 'found-turned-away', source: sourceKeyOf(release) });
      if (!leadership.isLeader && tracked.state.phase !== 'turned-away') return;
      return readConfig(release).policy === undefined
        ? this.#stopTracking(release, tracked)
        : this.#reconcileForWatch(release, tracked);
    });
  }

  /** Reads the release's inputs and runs `work` on them. Inputs that are not ready, and errors, become outcomes too. */
  async #withInputs(
    release: HelmRelease,
    readOptions: ReadOptions,
    work: (inputs: ReleaseInputs) => Promise<Outcome>,
  ): Promise<Reconciled> {
    const base = { release, start: Date.now() };
    try {
      const inputs = await this.#parts.observer.inputs.read(release, readOptions);
      if (!('waiting' in inputs)) return { ...base, inputs, outcome: await work(inputs) };
      const outcome = waitingOutcome(inputs, readConfig(release));
      return { ...base, outcome: isSuspendedOrDeleted(release) ? { ...outcome, reports: [], dormant: true } : outcome };
    } catch (error) {
      return { ...base, outcome: failureOutcome(error, readConfig(release)) };
    }
  }

  /** Reconciles an annotated release for the watch, and wakes helm-controller if it should come to the gate. */
  async #reconcileForWatch(release: HelmRelease, tracked: TrackedRelease): Promise<void> {
    const before = tracked.state;
    const trigger = before.phase === 'turned-away' ? 'turned-away' : 'watch';
    // Skip is the way out of any hold, so the wake-up must not wait for a comparison.
    const reconciled: Reconciled =
      trigger === 'turned-away' && readConfig(release).policy === 'Skip'
        ? { release, start: Date.now(), outcome: { kind: 'pass', state: undefined, reports: [], needsGate: true } }
        : await this.#withInputs(release, {}, (inputs) => reconcileCrds(this.#parts, { inputs, tracked, trigger }));

    const { outcome } = reconciled;
    const key = releaseKey(release);
    const inputs = reconciled.inputs?.key;
    const now = Date.now();
    const canComeToGate = this.#parts.gated && !isSuspendedOrDeleted(release);
    const wake = wakeAfter(before, outcome, {
      inputs,
      canComeToGate,
      hasUnhandledRequest: canComeToGate && isHandlingRequests(release),
      now,
    });
    // If the gate has answered a request in the meantime, its result is newer than this one.
    const overtaken = tracked.state.remembered.gateAnswers !== before.remembered.gateAnswers;
    if (wake.why && !overtaken) tracked.on({ type: wake.why, inputs, now, cause: holdOf(outcome)?.id });
    try {
      await this.#publish(tracked, reconciled, { wake: wake.why !== undefined });
    } catch (error) {
      tracked.on({ type: 'wake-failed' });
      throw error;
    }
    tracked.on({ type: 'handled', changed: before.remembered.changed });
    if (before.phase !== 'turned-away') return;

    if (outcome.kind === 'pass') this.#parts.scheduler.later(key, wake.why ? 0 : (wake.pauseMs ?? 0));
    const noLongerBlocksSource =
      wake.why === 'cleared' || outcome.kind === 'wait' || before.source !== sourceKeyOf(release);
    if (before.siblingsWoken || !noLongerBlocksSource) return;
    await this.#wakeSiblings(key, before.source);
    if (tracked.state.remembered.gateAnswers === before.remembered.gateAnswers) tracked.on({ type: 'siblings-woken' });
  }

  /**
   * Logs the outcome, sends its new events, and schedules the next reconcile. `passing` means that the gate is letting
   * helm-controller through.
   */
  async #publish(tracked: TrackedRelease, reconciled: Reconciled, { wake = false, passing = false }): Promise<void> {
    const { reporter, scheduler } = this.#parts;
    const { release, outcome, inputs, start } = reconciled;
    const { kind, waiting, reports } = outcome;
    const before = tracked.state.remembered.lastReconcile;
    const now = Date.now();
    const { phase, remembered } = tracked.on({ type: 'reconciled', outcome, now });
    const log = (): Logger => releaseLogger(this.#parts.log, release.metadata);
    if (kind === 'retry') log().error({ error: reports[0]?.message }, 'reconciliation failed, retrying');
    if (waiting !== undefined && waiting !== before?.waiting)
      log().info({ cause: waiting }, 'release is left alone for now');
    if (kind === 'pass' && before?.state === undefined) log().info('CRDs compared');

    const delay = recheckDelayMs(outcome, now - (remembered.lastReconcile?.since ?? now), now - start);
    if (delay !== undefined) scheduler.later(releaseKey(release), delay);
    const { bypassed } = remembered.changed;
    const found = {
      reports: remembered.lastReconcile?.quiet ? [] : reports,
      complete: isComplete(outcome),
      turnedAway: phase === 'turned-away' && (kind === 'hold' || kind === 'retry' || undefined),
      bypassed: bypassed ?? (passing ? false : undefined),
    };
    if (bypassed) tracked.on({ type: 'handled', changed: { bypassed } });
    await reporter.publish(release, found, inputs?.artifact.revision, wake);
  }

  /** Stops tracking a release that has no policy. Only a mistyped annotation is still reported. */
  async #stopTracking(release: HelmRelease, tracked: TrackedRelease): Promise<void> {
    const { reporter } = this.#parts;
    const found = { reports: configReports(readConfig(release)), complete: true, turnedAway: false, bypassed: false };
    await reporter.publish(release, found, undefined, tracked.state.phase === 'turned-away');
    await this.#forget(releaseKey(release));
  }

  async #forget(key: string): Promise<void> {
    const { releases, releaseIndex } = this.#parts;
    const state = releases.get(key)?.state;
    if (state?.phase === 'turned-away') await this.#wakeSiblings(key, state.source);
    releases.delete(key);
    releaseIndex.clearCrds(key);
  }

  /**
   * Wakes the other releases that use the source. The gate cannot tell which release asks, so a hold has failed them
   * too.
   */
  async #wakeSiblings(key: string, source: string): Promise<void> {
    const { observer, annotationWriter, releaseIndex, releases } = this.#parts;
    for (const other of releaseIndex.consumersOf(source)) {
      if (other === key || releases.get(other)?.state.phase === 'turned-away') continue;
      const sibling = await observer.api.release(other);
      if (sibling && !isSuspendedOrDeleted(sibling) && conditionOf(sibling, 'Ready')?.reason === 'ArtifactFailed')
        await annotationWriter.wake(sibling);
    }
  }
}
