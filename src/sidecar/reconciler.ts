import type { Logger } from 'pino';
import { KeyedLock } from '../concurrency.ts';
import { messageOf } from '../errors.ts';
import { readConfig } from '../flux/annotations.ts';
import { releaseLogger } from '../flux/events.ts';
import { helmAccessOf } from '../flux/helm-access.ts';
import { isHandlingRequests, isSuspendedOrDeleted, releaseKey, sourceKeyOf } from '../flux/release.ts';
import { MissingKubeconfig } from '../flux/targets.ts';
import { conditionOf, type HelmRelease } from '../flux/types.ts';
import type { ReleaseInputs, ReadOptions } from '../observe/cluster/inputs.ts';
import type { AnnotationWriter } from './events/annotation-writer.ts';
import { isComplete } from '../plan/release/decision.ts';
import { configReports, failureOutcome, holdOf, waitingOutcome, type Outcome } from '../report/outcome.ts';
import { reconcileCrds } from './reconcile-crds.ts';
import type { ReconcileParts } from './reconcile.ts';
import { HELD_RECONCILE_MS, recheckDelayMs, wakeAfter } from './pacing.ts';
import type { TrackedRelease, TrackedReleases } from './state/tracked-release.ts';
import type { Scheduler } from './watch/scheduler.ts';

export interface ReconcilerParts extends ReconcileParts {
  readonly annotationWriter: AnnotationWriter;
  readonly releases: TrackedReleases;
  readonly scheduler: Scheduler;
  /** The queue whose work is `pollHold`. */
  readonly holdPolls: Scheduler;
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
  async fromGate(release: HelmRelease, readOptions: ReadOptions, deadline: AbortSignal): Promise<Outcome> {
    const { releases, observer, reporter, scheduler, log } = this.#parts;
    const key = releaseKey(release);
    const source = sourceKeyOf(release);
    const tracked = releases.ensure(key, release.metadata.uid);
    const reconciled = await this.#withInputs(release, readOptions, async (inputs) => {
      const reconcile = { inputs, tracked, trigger: 'gate', deadline } as const;
      const cached = await tracked.outcomeCache.recall(inputs, 'gate');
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

  /** Whether the release's last reconcile has failed with a transient error, such as a cluster that does not answer. */
  isRetrying(release: HelmRelease): boolean {
    return this.#parts.releases.get(releaseKey(release))?.state.remembered.lastReconcile?.outcome === 'retry';
  }

  /**
   * Asks whether Helm would fail on this release before it changes anything, and if so expects an attempt that the gate
   * has not checked. The answer is never cached, so the release is checked again as soon as Helm can deploy it.
   */
  async leaveToFail(release: HelmRelease, readOptions: ReadOptions): Promise<boolean> {
    const { observer, releases } = this.#parts;
    try {
      const inputs = await observer.inputs.read(release, readOptions);
      if ('waiting' in inputs) return false;
      const access = await helmAccessOf(release, inputs.target);
      // One request without an answer proves little, so a whole reconcile must have failed before it.
      const cannotDeploy = access === 'denied' || (access === 'unreachable' && this.isRetrying(release));
      if (cannotDeploy) releases.ensure(releaseKey(release), release.metadata.uid).on({ type: 'left-to-fail', inputs });
      return cannotDeploy;
    } catch (error) {
      return error instanceof MissingKubeconfig;
    }
  }

  /** Checks only the cause of a release's hold, which is mostly one request, and queues the release once that is gone. */
  async pollHold(key: string): Promise<void> {
    const { releases, scheduler } = this.#parts;
    const tracked = releases.get(key);
    if (!tracked) return;
    const hold = await tracked.outcomeCache.recallHold();
    if (hold) this.#scheduleRecheck(key, tracked, hold, 0);
    else if (tracked.state.remembered.lastReconcile?.outcome === 'hold') scheduler.now(key);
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

    const pauseMs = wake.why ? undefined : wake.pauseMs;
    if (outcome.kind === 'pass' || pauseMs !== undefined) this.#parts.scheduler.later(key, pauseMs ?? 0);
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
    const { reporter } = this.#parts;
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

    this.#scheduleRecheck(releaseKey(release), tracked, outcome, now - start);
    const { bypassed } = remembered.changed;
    const found = {
      reports: remembered.lastReconcile?.quiet ? [] : reports,
      complete: isComplete(outcome),
      turnedAway: phase === 'turned-away' && (kind === 'hold' || kind === 'retry' || undefined),
      holdCauses: kind === 'hold' ? (outcome.holdCauses ?? []) : undefined,
      bypassed: bypassed ?? (passing ? false : undefined),
    };
    if (bypassed) tracked.on({ type: 'handled', changed: { bypassed } });
    await reporter.publish(release, found, inputs?.artifact.revision, wake);
  }

  #scheduleRecheck(key: string, tracked: TrackedRelease, outcome: Outcome, tookMs: number): void {
    const { scheduler, holdPolls } = this.#parts;
    const { since = Date.now() } = tracked.state.remembered.lastReconcile ?? {};
    const delay = recheckDelayMs(outcome, Date.now() - since, tookMs);
    if (delay === undefined) return;
    const isPolled = outcome.kind === 'hold' && !outcome.volatile;
    if (isPolled) holdPolls.later(key, delay);
    scheduler.later(key, isPolled ? HELD_RECONCILE_MS : delay);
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
