import { isObjection } from '../crd/plan.ts';
import { InputError, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { DigestMismatch } from '../flux/artifacts.ts';
import { nativePolicies } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import { hasStatus, isTransient } from '../kube/client.ts';
import type { Waiting } from './plan/inputs.ts';
import type { Plan } from './plan/planner.ts';
import { nativePolicyReport, report, standingReports, type Report } from './report/reports.ts';
import { IN_GIT } from './report/wording.ts';

export const RELEASE_STATES = ['current', 'outdated', 'refused', 'not_compared', 'failed', 'waiting'] as const;
export type ReleaseState = (typeof RELEASE_STATES)[number];

/** What one look at a release has concluded. */
export interface Outcome {
  /** `retry` is a passing fault. `wait` means that it is not the release's turn, and nothing was compared. */
  readonly kind: 'pass' | 'hold' | 'retry' | 'wait';
  /** Undefined if the last known state still stands. */
  readonly state: ReleaseState | undefined;
  readonly reports: readonly Report[];
  /** It may change without a sign from any watch, as when a permission is granted. */
  readonly volatile?: boolean;
  /** It may change when a stored object does, which no watch shows either. */
  readonly dependsOnObjects?: boolean;
  /** There is work that only a request at the gate may start. */
  readonly needsGate?: boolean;
  readonly waiting?: string;
}

export function configReports({ problems, policy }: ReleaseConfig): Report[] {
  const message = `${problems.join('. ')}. Correct this ${IN_GIT}.`;
  return problems.length > 0 ? [report('CRDConfigInvalid', message, { holds: policy === 'invalid' })] : [];
}

export function waitingOutcome({ waiting, fault }: Waiting, config: ReleaseConfig): Outcome {
  const reports = [
    ...configReports(config),
    ...(fault ? [report(config.policy === 'Skip' ? 'CRDNotCompared' : 'CRDApplyFailed', waiting)] : []),
  ];
  return {
    kind: 'wait',
    state: reports.length > 0 && (fault || config.policy === 'invalid') ? 'failed' : undefined,
    reports,
    waiting,
  };
}

export function planOutcome(plan: Plan, release: HelmRelease, config: ReleaseConfig): Outcome {
  const reports = [
    ...standingReports(plan),
    ...nativePolicyReport(nativePolicies(release), plan.undercut),
    ...configReports(config),
  ];
  const has = (reason: Report['reason']): boolean => reports.some((entry) => entry.reason === reason);
  const verdicts = plan.crds.map(({ verdict }) => verdict);
  const behind = has('CRDOutdated') || has('CRDOwnedElsewhere') ? 'outdated' : 'current';
  return {
    kind: plan.held ? 'hold' : 'pass',
    state:
      has('CRDChangeRefused') || plan.undercut.length > 0 ? 'refused' : has('CRDNotCompared') ? 'not_compared' : behind,
    reports,
    dependsOnObjects: verdicts.some(isObjection),
    volatile: verdicts.some(
      (verdict) =>
        verdict.action === 'unchecked' ||
        (verdict.action === 'refuse' && verdict.refusals.some(({ kind }) => kind === 'rejected')),
    ),
  };
}

/** The grant that a 403 on a CRD calls for. */
function missingGrant(error: unknown): { reads: boolean; message: string } | undefined {
  const denial = /User "([^"]+)" cannot (\w+) resource "customresourcedefinitions"/;
  const [, user, verb = ''] = (hasStatus(error, 403) && denial.exec(error.message)) || [];
  if (!user) return undefined;
  const reads = verb === 'get' || verb === 'list';
  const verbs = reads ? 'get, list and watch' : 'create, update and patch';
  return {
    reads,
    message: `${user} may not ${verb} CRDs. Grant it ${verbs} on customresourcedefinitions.apiextensions.k8s.io in a ClusterRole.`,
  };
}

export function failureOutcome(error: unknown, config: ReleaseConfig): Outcome {
  const transient = isTransient(error) || hasStatus(error, 409);
  const grant = missingGrant(error);
  const uncompared = grant?.reads === true || config.policy === 'Skip';
  const holds = !transient && config.policy !== 'Skip';
  // The cause of a passing fault varies from one attempt to the next, and it is one state all the same.
  const failure = report(uncompared ? 'CRDNotCompared' : 'CRDApplyFailed', grant?.message ?? messageOf(error), {
    holds,
    state: transient ? 'transient' : undefined,
  });
  return {
    kind: transient ? 'retry' : holds ? 'hold' : 'pass',
    state: uncompared ? 'not_compared' : 'failed',
    reports: [failure, ...configReports(config)],
    volatile: !(error instanceof InputError) || error instanceof DigestMismatch,
  };
}

export const holdOf = ({ reports }: Outcome): Report | undefined => reports.find(({ holds }) => holds);
