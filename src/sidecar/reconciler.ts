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
import { converge, recall } from './converge.ts';
import type { ReconcileParts } from './reconcile.ts';
import { recheckDelayMs, wakeAfter } from './pacing.ts';
import type { TrackedRelease, TrackedReleases } from './state/releases.ts';
import type { Scheduler } from './watch/scheduler.ts';

export interface ReconcilerParts extends ReconcileParts {
  readonly ledger: AnnotationWriter;
  readonly releases: TrackedReleases;
  readonly scheduler: Scheduler;
  readonly isStale: (release: HelmRelease) => boolean;
  readonly isInScope: (release: HelmRelease) => boolean;
}

const STALE_RETRY_MS = 250;

interface Looked {
  readonly release: HelmRelease;
  readonly outcome: Outcome;
  readonly inputs?: ReleaseInputs;
  readonly start: number;
}

/** Serves the two triggers. It is the one place where outcomes become events, retries and wake-ups. */
export class Reconciler {
  readonly #parts: ReconcilerParts;
  readonly #locks = new KeyedLock();

  constructor(parts: ReconcilerParts) {
    this.#parts = parts;
  }

  idle(): Promise<void> {
    return this.#locks.idle();
  }

  /** helm-controller may be about to act on this release. */
  async fromGate(release: HelmRelease, reading: ReadOptions): Promise<Outcome> {
    const { releases, observer, reporter, scheduler, log } = this.#parts;
    const [key, source] = [releaseKey(release), sourceKeyOf(release)];
    const followed = releases.ensure(key, release.metadata.uid);
    const looked = await this.#look(release, reading, async (inputs) => {
      const look = { inputs, followed, trigger: 'gate' } as const;
      const known = await recall(look);
      const result = known ?? (await this.#locks.run([key], () => converge(this.#parts, look)));
      if (result.kind !== 'pass') return result;
      // helm-controller read the release before we did, and may still have the rename that has just been reverted.
      if (followed.tracked.known.stoppedReinstall)
        return waitingOutcome({ waiting: 'helm-controller must first read it again' }, inputs.config);
      return known !== undefined || (await observer.inputs.areCurrent(inputs))
        ? result
        : waitingOutcome({ waiting: 'its inputs changed during the work' }, inputs.config);
    });

    const { outcome, inputs } = looked;
    const before = followed.tracked;
    const blocked = before.phase === 'turned-away' ? before.source : reporter.journalOf(release).held && source;
    const passing = outcome.kind === 'pass';
    if (passing) followed.on({ type: 'passed', inputs });
    else if (outcome.kind !== 'wait' || reading.isCaller || inputs)
      followed.on({ type: 'turned-away', source, cause: holdOf(outcome)?.id, reinstall: outcome.reinstall });
    await this.#publish(followed, looked, { passing });
    if (passing && blocked)
      void this.#wakeSiblings(key, blocked).catch((error: unknown) =>
        log.error({ source: blocked, error: messageOf(error) }, 'cannot wake helm-controller'),
      );
    // What it waited for may have happened already, and the watch would have found nobody to wake.
    if (outcome.kind === 'wait' && followed.tracked.phase === 'turned-away') scheduler.later(key, 100);
    return inputs && outcome.kind === 'wait' ? { ...outcome, kind: 'retry' } : outcome;
  }

  /** The gate has answered "not yet" for reasons of its own. */
  turnAway(release: HelmRelease): void {
    const { releases, scheduler } = this.#parts;
    releases
      .ensure(releaseKey(release), release.metadata.uid)
      .on({ type: 'turned-away', source: sourceKeyOf(release) });
    scheduler.now(releaseKey(release));
  }

  fromWatch(key: string): Promise<void> {
    return this.#locks.run([key], async () => {
      const { observer, releases, reporter, ledger, leadership, isInScope } = this.#parts;
      const release = await observer.api.release(key);
      if (!release) ledger.forget(key);
      if (!release || !isInScope(release)) return this.#forget(key);
      // The event that queued it will not come again.
      if (this.#parts.isStale(release)) this.#parts.scheduler.later(key, STALE_RETRY_MS);
      const followed = releases.ensure(key, release.metadata.uid);
      // A crash, or a policy that refuses our annotation, may have kept the hold out of the journal.
      const showsHold =
        !followed.tracked.known.finding && conditionOf(release, 'Ready')?.message?.includes('409 flux-crds:');
      if (leadership.isLeader && (reporter.journalOf(release).held || showsHold))
        followed.on({ type: 'found-turned-away', source: sourceKeyOf(release) });
      if (!leadership.isLeader && followed.tracked.phase !== 'turned-away') return;
      return readConfig(release).policy === undefined
        ? this.#letGo(release, followed)
        : this.#follow(release, followed);
    });
  }

  async #look(
    release: HelmRelease,
    reading: ReadOptions,
    work: (inputs: ReleaseInputs) => Promise<Outcome>,
  ): Promise<Looked> {
    const base = { release, start: Date.now() };
    try {
      const inputs = await this.#parts.observer.inputs.read(release, reading);
      if (!('waiting' in inputs)) return { ...base, inputs, outcome: await work(inputs) };
      const outcome = waitingOutcome(inputs, readConfig(release));
      return { ...base, outcome: isSuspendedOrDeleted(release) ? { ...outcome, reports: [], dormant: true } : outcome };
    } catch (error) {
      return { ...base, outcome: failureOutcome(error, readConfig(release)) };
    }
  }

  async #follow(release: HelmRelease, followed: TrackedRelease): Promise<void> {
    const before = followed.tracked;
    const trigger = before.phase === 'turned-away' ? 'turned-away' : 'watch';
    // Skip is the way out of any hold, so the wake-up must not wait for a comparison.
    const looked: Looked =
      trigger === 'turned-away' && readConfig(release).policy === 'Skip'
        ? { release, start: Date.now(), outcome: { kind: 'pass', state: undefined, reports: [], needsGate: true } }
        : await this.#look(release, {}, (inputs) => converge(this.#parts, { inputs, followed, trigger }));

    const { outcome } = looked;
    const [key, inputs, now] = [releaseKey(release), looked.inputs?.key, Date.now()];
    const canCome = this.#parts.gated && !isSuspendedOrDeleted(release);
    const wake = wakeAfter(before, outcome, { inputs, canCome, isAsked: canCome && isHandlingRequests(release), now });
    // What the gate has found meanwhile is newer.
    const overtaken = followed.tracked.known.visits !== before.known.visits;
    if (wake.why && !overtaken) followed.on({ type: wake.why, inputs, now, cause: holdOf(outcome)?.id });
    try {
      await this.#publish(followed, looked, { wake: wake.why !== undefined });
    } catch (error) {
      followed.on({ type: 'wake-failed' });
      throw error;
    }
    followed.on({ type: 'handled', changed: before.known.changed });
    if (before.phase !== 'turned-away') return;

    if (outcome.kind === 'pass') this.#parts.scheduler.later(key, wake.why ? 0 : (wake.pauseMs ?? 0));
    const outOfTheWay = wake.why === 'cleared' || outcome.kind === 'wait' || before.source !== sourceKeyOf(release);
    if (before.siblingsWoken || !outOfTheWay) return;
    await this.#wakeSiblings(key, before.source);
    if (followed.tracked.known.visits === before.known.visits) followed.on({ type: 'siblings-woken' });
  }

  /** Logs and says what is new, and schedules the next look. `passing`: helm-controller is being let through. */
  async #publish(followed: TrackedRelease, looked: Looked, { wake = false, passing = false }): Promise<void> {
    const { reporter, scheduler } = this.#parts;
    const { release, outcome, inputs, start } = looked;
    const { kind, waiting, reports } = outcome;
    const [before, now] = [followed.tracked.known.finding, Date.now()];
    const { phase, known } = followed.on({ type: 'looked', outcome, now });
    const log = (): Logger => releaseLogger(this.#parts.log, release.metadata);
    if (kind === 'retry') log().error({ error: reports[0]?.message }, 'reconciliation failed, retrying');
    if (waiting !== undefined && waiting !== before?.waiting)
      log().info({ cause: waiting }, 'release is left alone for now');
    if (kind === 'pass' && before?.state === undefined) log().info('CRDs compared');

    const delay = recheckDelayMs(outcome, now - (known.finding?.since ?? now), now - start);
    if (delay !== undefined) scheduler.later(releaseKey(release), delay);
    const { bypassed } = known.changed;
    const entry = {
      reports: known.finding?.quiet ? [] : reports,
      complete: isComplete(outcome),
      turnedAway: phase === 'turned-away' && (kind === 'hold' || kind === 'retry' || undefined),
      bypassed: bypassed ?? (passing ? false : undefined),
    };
    if (bypassed) followed.on({ type: 'handled', changed: { bypassed } });
    await reporter.publish(release, entry, inputs?.artifact.revision, wake);
  }

  /** The release has no policy, or none any more. Only a mistyped key is still reported. */
  async #letGo(release: HelmRelease, { tracked }: TrackedRelease): Promise<void> {
    const { reporter } = this.#parts;
    const entry = { reports: configReports(readConfig(release)), complete: true, turnedAway: false, bypassed: false };
    await reporter.publish(release, entry, undefined, tracked.phase === 'turned-away');
    await reporter.closeWriting(release);
    await this.#forget(releaseKey(release));
  }

  async #forget(key: string): Promise<void> {
    const { releases, interests } = this.#parts;
    const tracked = releases.get(key)?.tracked;
    if (tracked?.phase === 'turned-away') await this.#wakeSiblings(key, tracked.source);
    releases.delete(key);
    interests.clearCrds(key);
  }

  /** The gate cannot tell who asks, so a hold has also turned away the others on the source. */
  async #wakeSiblings(key: string, source: string): Promise<void> {
    const { observer, ledger, interests, releases } = this.#parts;
    for (const other of interests.consumersOf(source)) {
      if (other === key || releases.get(other)?.tracked.phase === 'turned-away') continue;
      const sibling = await observer.api.release(other);
      if (sibling && !isSuspendedOrDeleted(sibling) && conditionOf(sibling, 'Ready')?.reason === 'ArtifactFailed')
        await ledger.wake(sibling);
    }
  }
}
