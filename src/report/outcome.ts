// Joins the decision on a release with the reports that explain it, and with its state in the metrics.
import { hasStatus, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { fluxCrdPolicyFields, type Waiting } from '../flux/release.ts';
import type { HoldCause } from '../flux/state-annotation.ts';
import type { HelmRelease } from '../flux/types.ts';
import { decide, decideOnError, type Decision, type Execution } from '../plan/release/decision.ts';
import { holdCausesOf } from '../plan/release/hold-causes.ts';
import type { Plan } from '../plan/plan.ts';
import { obstacleReports } from './migrated.ts';
import { report, reportOn, type Report } from './report.ts';
import {
  foughtOverReport,
  refusedStepsReport,
  lastingReports,
  nativeSkipReport,
  otherKindsReport,
} from './warnings.ts';
import { uninstallReports } from './uninstall.ts';
import { IN_GIT, listOf, missingGrant } from './wording.ts';

export const RELEASE_STATES = ['current', 'outdated', 'refused', 'not_compared', 'failed', 'waiting'] as const;
export type ReleaseState = (typeof RELEASE_STATES)[number];

/** A decision with its reports. */
export interface Outcome extends Decision {
  /** The release's label in the metrics. Undefined if the last known one still stands. */
  readonly state: ReleaseState | undefined;
  readonly reports: readonly Report[];
  /** What in the release's CRDs holds it. An error holds a release with no such cause. */
  readonly holdCauses?: readonly HoldCause[];
  /** Why the release waits. */
  readonly waiting?: string;
  /** The release is suspended or being deleted. */
  readonly dormant?: boolean;
}

export function configReports({ problems, policy }: ReleaseConfig): Report[] {
  const write = (most: number): string =>
    `${listOf(problems, most, '. ')}. Correct this ${IN_GIT} (kustomize-controller undoes kubectl annotate).`;
  return reportOn(problems, 'CRDConfigInvalid', write, { holds: policy === 'invalid', state: write(Infinity) });
}

/** An unknown `crds.policy` holds the release, since nothing tells which protection the user wanted. */
export const invalidOutcome = (config: ReleaseConfig): Outcome => ({
  kind: 'hold',
  state: 'failed',
  reports: configReports(config),
});

export function waitingOutcome({ waiting, fault }: Waiting, config: ReleaseConfig): Outcome {
  const reports = configReports(config);
  if (fault) reports.push(report(config.policy === 'Skip' ? 'CRDNotCompared' : 'CRDApplyFailed', waiting));
  return { kind: 'wait', state: fault || config.policy === 'invalid' ? 'failed' : undefined, reports, waiting };
}

/** The first reason in this list that is among a release's reports gives its state. */
const STATE_BY_REASON: readonly (readonly [Report['reason'], ReleaseState])[] = [
  ['CRDApplyFailed', 'failed'],
  ['CRDChangeRefused', 'refused'],
  ['CRDNotCompared', 'not_compared'],
  ['CRDOutdated', 'outdated'],
  ['CRDOwnedElsewhere', 'outdated'],
];

export function planOutcome(
  plan: Plan,
  release: HelmRelease,
  config: ReleaseConfig,
  execution: Execution = {},
): Outcome {
  const decision = decide(plan, execution);
  const { refused = [], foughtOver = [], migrations = [] } = execution;
  if (decision.kind === 'wait') {
    const awaited = migrations.filter(({ first }) => first).map(({ migration }) => migration.crd);
    return waitingOutcome({ waiting: `the objects of ${awaited.join(', ')} are being migrated` }, config);
  }
  const { servingFault } = plan;
  const withoutNativeSkip = fluxCrdPolicyFields(release);
  const reports = [
    ...(servingFault ? [report('CRDApplyFailed', servingFault, { holds: true })] : []),
    ...uninstallReports(plan),
    ...lastingReports(plan),
    ...otherKindsReport(plan, withoutNativeSkip),
    ...nativeSkipReport(plan, withoutNativeSkip),
    ...configReports(config),
    ...refusedStepsReport(refused),
    ...foughtOverReport(foughtOver),
    ...obstacleReports(migrations, plan.intent.chart.version),
  ];
  const [, state = 'current'] =
    STATE_BY_REASON.find(([reason]) => reports.some((entry) => entry.reason === reason)) ?? [];
  const holdCauses = holdCausesOf(plan, migrations);
  const isHeldForNativeSkip = plan.needingNativeSkip.some(({ holds }) => holds);
  return { ...decision, state: isHeldForNativeSkip ? 'refused' : state, reports, holdCauses };
}

export function failureOutcome(error: unknown, config: ReleaseConfig): Outcome {
  const decision = decideOnError(error, config.policy);
  const grant = hasStatus(error, 403) ? missingGrant(error.message) : undefined;
  const isNotCompared = grant?.reads === true || config.policy === 'Skip';
  const failure = report(isNotCompared ? 'CRDNotCompared' : 'CRDApplyFailed', grant?.message ?? messageOf(error), {
    holds: decision.kind === 'hold',
    // The message of a transient error varies from one try to the next, and the event is sent only once all the same.
    state: decision.kind === 'retry' ? 'transient' : undefined,
  });
  return {
    ...decision,
    state: isNotCompared ? 'not_compared' : 'failed',
    reports: [failure, ...configReports(config)],
  };
}

/** The report that explains why the release is held, if it is. */
export const holdOf = ({ reports }: Outcome): Report | undefined => reports.find(({ holds }) => holds);
