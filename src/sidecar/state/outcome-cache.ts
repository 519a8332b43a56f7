// Remembers what the last reconciles of a release have found, and says which trigger may use that in place of a new plan.
// An outcome is used only for the inputs that it was reached with, and only while `stillStands` confirms its validators.
import { attemptOf, historyOf, isForceRequested } from '../../flux/release.ts';
import { conditionOf, type Snapshot } from '../../flux/types.ts';
import { digestOf, sameJson } from '../../json.ts';
import type { ReleaseInputs } from '../../observe/cluster/inputs.ts';
import { stillStands, type CacheValidators } from '../../observe/cluster/validators.ts';
import type { Trigger } from '../../plan/release/write-permission.ts';
import type { Outcome } from '../../report/outcome.ts';
import type { GatePass } from './gate-pass.ts';

/**
 * How long a late pass may be used. No cheap request shows an object that was written after the check, so the time is
 * just enough for helm-controller to be woken and to come back.
 */
export const LATE_PASS_MS = 30_000;

/** The key changes with all that helm-controller's next action depends on. */
const attemptKeyOf = ({ key, release }: ReleaseInputs): string =>
  digestOf([
    key,
    attemptOf(release),
    isForceRequested(release),
    historyOf(release).map(({ version, status }) => [version, status]),
  ]);

export class OutcomeCache {
  #last: { outcome: Outcome; validators: CacheValidators; attemptKey: string } | undefined;
  #gatePass:
    (GatePass & { inputsKey: string; attemptKey: string; latestRevision?: Snapshot; reachedAt: number }) | undefined;
  #invalidations = 0;

  /** Drops the last outcome. The gate's pass stays, because the writes that it has made cause such calls too. */
  invalidate(): void {
    this.#last = undefined;
    this.#invalidations++;
  }

  /**
   * Call this when a reconcile starts, and pass its outcome to the returned function. An outcome without validators is
   * not cached, and neither is one whose reconcile overlapped a call of `invalidate`.
   */
  begin(inputs: ReleaseInputs): (outcome: Outcome, validators: CacheValidators | undefined) => void {
    const invalidationsAtStart = this.#invalidations;
    return (outcome, validators) => {
      const isCacheable = validators && invalidationsAtStart === this.#invalidations;
      this.#last = isCacheable ? { outcome, validators, attemptKey: attemptKeyOf(inputs) } : undefined;
      if (outcome.kind === 'hold') this.#gatePass = undefined;
    };
  }

  /** Replaces the gate's last pass. Undefined means that the gate's latest check has ended otherwise. */
  noteGatePass(inputs: ReleaseInputs, pass: GatePass | undefined): void {
    const keys = { attemptKey: attemptKeyOf(inputs), inputsKey: inputs.key };
    const [latestRevision] = historyOf(inputs.release);
    this.#gatePass = pass && { ...pass, ...keys, latestRevision, reachedAt: Date.now() };
  }

  /** Returns an earlier outcome that a reconcile with this trigger may use, if one still stands. */
  async recall(inputs: ReleaseInputs, trigger: Trigger): Promise<Outcome | undefined> {
    const latePass = trigger === 'watch' ? undefined : this.#latePassFor(inputs);
    if (latePass && (await stillStands(latePass.rechecks))) return latePass.outcome;

    const last = this.#last;
    if (last?.attemptKey !== attemptKeyOf(inputs)) return undefined;
    const { outcome, validators } = last;
    // Only a new plan shows that a volatile outcome has changed, and the watch makes those plans.
    if (outcome.volatile && trigger !== 'gate') return undefined;
    // The watch polls the unwatched owners of a pass, and what it could find there cannot hold the release.
    const unwatched = trigger === 'gate' && outcome.kind === 'pass' ? [] : validators.unwatched;
    return (await stillStands([...validators.state, ...unwatched])) ? outcome : undefined;
  }

  /**
   * Returns the gate's pass while Helm is still to finish what has passed, and the CRDs change only as expected. The watch
   * is triggered just then, when a new plan would find nothing to do and would take the CPU from Helm.
   */
  async recallWhileHelmActs(inputs: ReleaseInputs): Promise<Outcome | undefined> {
    const pass = this.#gatePass;
    if (!pass?.rechecksWhileHelmActs || pass.inputsKey !== inputs.key) return undefined;
    const [latest] = historyOf(inputs.release);
    const hasHelmActed = !sameJson(latest, pass.latestRevision);
    const isReconciling = conditionOf(inputs.release, 'Reconciling')?.status === 'True';
    const isUnderWay = hasHelmActed
      ? isReconciling && latest?.status === 'deployed'
      : isReconciling || this.#latePassFor(inputs) !== undefined;
    if (isUnderWay && (await stillStands(pass.rechecksWhileHelmActs))) return pass.outcome;
    // The plan that follows is newer than the pass, which must not come back when helm-controller next reconciles.
    if (hasHelmActed) this.#gatePass = undefined;
    return undefined;
  }

  /** Returns the last outcome if it is a hold whose cause remains. Watches show all else that the hold rests on. */
  async recallHold(): Promise<Outcome | undefined> {
    const last = this.#last;
    if (last?.outcome.kind !== 'hold' || last.outcome.volatile) return undefined;
    const { causeOfHold, unwatched } = last.validators;
    return (await stillStands([...causeOfHold, ...unwatched])) ? last.outcome : undefined;
  }

  #latePassFor(inputs: ReleaseInputs): GatePass | undefined {
    const pass = this.#gatePass;
    const isRecentAndLate = pass?.deadline.aborted && Date.now() - pass.reachedAt <= LATE_PASS_MS;
    return isRecentAndLate && pass.attemptKey === attemptKeyOf(inputs) ? pass : undefined;
  }
}
