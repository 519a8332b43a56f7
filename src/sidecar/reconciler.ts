import { readConfig } from '../flux/annotations.ts';
import type { FluxApi } from '../flux/api.ts';
import { sourceKeyOf } from '../flux/release.ts';
import { conditionOf, type HelmRelease } from '../flux/types.ts';
import { keyOf } from '../kube/objects.ts';
import { KeyedLock } from './concurrency.ts';
import type { Evaluator, Trigger } from './evaluator.ts';
import { configReports, failureOutcome, holdOf, waitingOutcome, type Outcome } from './outcome.ts';
import { recheckDelayMs, wakePauseMs } from './pacing.ts';
import { isDormant, type InputReader, type Inputs, type Reading } from './plan/inputs.ts';
import { stateOf, type Ledger } from './report/ledger.ts';
import type { Reporter } from './report/reporter.ts';
import type { Tracked, TrackedReleases } from './tracked.ts';
import type { Interests } from './watch/interests.ts';
import type { Leadership } from './watch/leadership.ts';
import type { Scheduler } from './watch/scheduler.ts';

export interface ReconcilerParts {
  readonly api: FluxApi;
  readonly reader: InputReader;
  readonly evaluator: Evaluator;
  readonly reporter: Reporter;
  readonly ledger: Ledger;
  readonly releases: TrackedReleases;
  readonly interests: Interests;
  readonly leadership: Leadership;
  readonly scheduler: Scheduler;
  readonly isInScope: (release: HelmRelease) => boolean;
  readonly gated: boolean;
}

interface Look {
  readonly outcome: Outcome;
  readonly inputs?: Inputs;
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
  async fromGate(release: HelmRelease, reading: Reading): Promise<Outcome> {
    const { releases, reader, evaluator, reporter } = this.#parts;
    const key = keyOf(release.metadata);
    const tracked = releases.ensure(key, release.metadata.uid);
    const start = Date.now();
    const { outcome, inputs } = await this.#look(release, reading, async (read) => {
      const known = await evaluator.recall(read, tracked, 'gate');
      if (known) return known;
      // Whoever holds the lock may be doing the very same work.
      const result = await this.#locks.run(
        [key],
        async () => (await evaluator.recall(read, tracked, 'gate')) ?? evaluator.evaluate(read, tracked, 'gate'),
      );
      return result.kind !== 'pass' || (await reader.areCurrent(read))
        ? result
        : waitingOutcome({ waiting: 'its inputs changed during the work' }, read.config);
    });

    const passing = outcome.kind === 'pass';
    const earlier = tracked.turnedAway ?? (stateOf(release).held ? { source: sourceKeyOf(release) } : undefined);
    if (passing) {
      if (inputs) tracked.attempts.passed(inputs);
      tracked.turnedAway = undefined;
      tracked.futileWakes = 0;
    } else if (outcome.kind !== 'wait' || reading.isCaller || inputs) {
      tracked.turnedAway = { source: sourceKeyOf(release), cause: holdOf(outcome)?.id };
    }
    await reporter.publish(outcome, tracked, { release, revision: inputs?.artifact.revision, wake: false, passing });
    if (passing && earlier) await this.#wakeSiblings(key, earlier.source);
    this.#schedule(key, outcome, tracked, Date.now() - start);
    // What it waited for may have happened already, and the watch would have found nobody to wake.
    if (outcome.kind === 'wait' && tracked.turnedAway) this.#parts.scheduler.later(key, 100);
    return inputs && outcome.kind === 'wait' ? { ...outcome, kind: 'retry' } : outcome;
  }

  /** The gate has answered "not yet" for reasons of its own. */
  turnAway(release: HelmRelease): void {
    const key = keyOf(release.metadata);
    this.#parts.releases.ensure(key, release.metadata.uid).turnedAway = {
      source: sourceKeyOf(release),
      cause: undefined,
    };
    this.#parts.scheduler.now(key);
  }

  fromWatch(key: string): Promise<void> {
    return this.#locks.run([key], async () => {
      const { api, releases, leadership, isInScope } = this.#parts;
      const release = await api.release(key);
      if (!release || !isInScope(release)) return this.#forget(key);
      const tracked = releases.ensure(key, release.metadata.uid);
      if (leadership.isLeader && stateOf(release).held)
        tracked.turnedAway ??= { source: sourceKeyOf(release), cause: undefined };
      if (!leadership.isLeader && !tracked.turnedAway) return;
      if (readConfig(release).policy === undefined) return this.#letGo(release, tracked);
      return this.#follow(release, tracked);
    });
  }

  async #look(release: HelmRelease, reading: Reading, evaluate: (inputs: Inputs) => Promise<Outcome>): Promise<Look> {
    try {
      const inputs = await this.#parts.reader.read(release, reading);
      if (!('waiting' in inputs)) return { inputs, outcome: await evaluate(inputs) };
      const outcome = waitingOutcome(inputs, readConfig(release));
      return { outcome: isDormant(release) ? { ...outcome, reports: [] } : outcome };
    } catch (error) {
      return { outcome: failureOutcome(error, readConfig(release)) };
    }
  }

  async #follow(release: HelmRelease, tracked: Tracked): Promise<void> {
    const { evaluator, reporter, scheduler } = this.#parts;
    const key = keyOf(release.metadata);
    const { turnedAway, annotationsChanged } = tracked;
    const skips = readConfig(release).policy === 'Skip';
    const trigger: Trigger = turnedAway ? 'held' : 'watch';
    const start = Date.now();
    // Skip is the way out of any hold, so the wake-up must not wait for a comparison.
    const { outcome, inputs }: Look =
      turnedAway && skips
        ? { outcome: { kind: 'pass', state: undefined, reports: [], needsGate: true } }
        : await this.#look(
            release,
            {},
            async (read) =>
              (await evaluator.recall(read, tracked, trigger)) ?? evaluator.evaluate(read, tracked, trigger),
          );

    const pause = annotationsChanged ? 0 : tracked.wokenAt + wakePauseMs(tracked.futileWakes) - Date.now();
    const cleared = turnedAway !== undefined && outcome.kind === 'pass' && pause <= 0;
    const wake = cleared || this.#hasNews(release, outcome, inputs, tracked);
    // A wake-up that clears nothing does not wake again, and one that the gate has overtaken is not undone.
    const overtaken = tracked.turnedAway !== turnedAway;
    if (cleared && !overtaken) tracked.turnedAway = undefined;
    try {
      await reporter.publish(outcome, tracked, { release, revision: inputs?.artifact.revision, wake, passing: false });
    } catch (error) {
      if (!overtaken) tracked.turnedAway ??= turnedAway;
      throw error;
    }

    if (annotationsChanged) tracked.annotationsChanged = false;
    tracked.crdChanged = false;
    if (wake) tracked.woke(inputs?.key, holdOf(outcome)?.id, cleared);
    if (turnedAway) await this.#freeSiblings(release, turnedAway, cleared || outcome.kind === 'wait');

    if (turnedAway && outcome.kind === 'pass') scheduler.later(key, Math.max(pause, 0));
    else this.#schedule(key, outcome, tracked, Date.now() - start);
  }

  /** Whether helm-controller should come to the gate although no hold has cleared. */
  #hasNews(release: HelmRelease, outcome: Outcome, inputs: Inputs | undefined, tracked: Tracked): boolean {
    if (!this.#parts.gated || isDormant(release)) return false;
    if (tracked.annotationsChanged) return true;
    // The cause that `flux get helmreleases` shows is out of date.
    if (tracked.turnedAway) return outcome.kind === 'hold' && holdOf(outcome)?.id !== tracked.turnedAway.cause;
    return outcome.needsGate === true && inputs?.key !== tracked.requestedInputs;
  }

  #schedule(key: string, outcome: Outcome, tracked: Tracked, tookMs: number): void {
    const delay = recheckDelayMs(outcome, {
      ageMs: Date.now() - (tracked.unsettledSince ??= Date.now()),
      tookMs,
      turnedAway: tracked.turnedAway !== undefined,
    });
    if (delay === undefined) tracked.unsettledSince = undefined;
    else this.#parts.scheduler.later(key, delay);
  }

  /** The release has no policy, or none any more. Only a mistyped key is still reported. */
  async #letGo(release: HelmRelease, tracked: Tracked): Promise<void> {
    const { turnedAway } = tracked;
    const outcome: Outcome = { kind: 'pass', state: undefined, reports: configReports(readConfig(release)) };
    tracked.turnedAway = undefined;
    try {
      await this.#parts.reporter.publish(outcome, tracked, {
        release,
        revision: undefined,
        wake: turnedAway !== undefined,
        passing: true,
      });
    } finally {
      tracked.turnedAway = turnedAway;
    }
    await this.#forget(keyOf(release.metadata));
  }

  async #forget(key: string): Promise<void> {
    const { releases, interests } = this.#parts;
    const source = releases.get(key)?.turnedAway?.source;
    if (source !== undefined) await this.#wakeSiblings(key, source);
    releases.delete(key);
    interests.clearCrds(key);
  }

  /** Wakes the siblings once, when this release has stopped standing in their way. */
  async #freeSiblings(
    release: HelmRelease,
    turnedAway: NonNullable<Tracked['turnedAway']>,
    stopped: boolean,
  ): Promise<void> {
    if (turnedAway.siblingsWoken || (!stopped && turnedAway.source === sourceKeyOf(release))) return;
    await this.#wakeSiblings(keyOf(release.metadata), turnedAway.source);
    turnedAway.siblingsWoken = true;
  }

  /** The gate cannot tell who asks, so a hold has also turned away the others on the source. */
  async #wakeSiblings(key: string, source: string): Promise<void> {
    const { api, ledger, interests, releases } = this.#parts;
    for (const other of interests.consumersOf(source)) {
      const sibling = other === key || releases.get(other)?.turnedAway ? undefined : await api.release(other);
      if (sibling && !isDormant(sibling) && conditionOf(sibling, 'Ready')?.reason === 'ArtifactFailed')
        await ledger.wake(sibling);
    }
  }
}
