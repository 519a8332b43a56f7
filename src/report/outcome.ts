import { hasStatus, InputError, isTransient, messageOf } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { DigestMismatch } from '../flux/artifacts.ts';
import { nativePolicies, type Waiting } from '../flux/release.ts';
import type { HelmRelease } from '../flux/types.ts';
import type { Plan } from '../plan/plan.ts';
import { isObjection, isSkip, type Refusal } from '../plan/verdict.ts';
import { obstacleReports, type Underway } from './migrated.ts';
import { report, unlessEmpty, type Report } from './report.ts';
import { contestReport, nativePolicyReport, refusedStepsReport, lastingReports } from './warnings.ts';
import { uninstallReports } from './uninstall.ts';
import { brief, IN_GIT, listOf, missingGrant } from './wording.ts';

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
  /** Narrowing is still to come, so what was said of it stands. */
  readonly partial?: boolean;
  /** A check could not run, so a warning that is missing from `reports` may still apply. */
  readonly inconclusive?: boolean;
  /** The hold keeps helm-controller from uninstalling. */
  readonly reinstall?: boolean;
  readonly waiting?: string;
  /** The release is suspended or being deleted. */
  readonly dormant?: boolean;
}

export function configReports({ problems, policy }: ReleaseConfig): Report[] {
  const write = (most: number): string =>
    `${listOf(problems, most, '. ')}. Correct this ${IN_GIT} (kustomize-controller undoes kubectl annotate).`;
  const identity = { holds: policy === 'invalid', state: write(Infinity) };
  return unlessEmpty(problems, () => report('CRDConfigInvalid', brief(write), identity));
}

export const invalidOutcome = (config: ReleaseConfig): Outcome => ({
  kind: 'hold',
  state: 'failed',
  reports: configReports(config),
});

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

/** What went wrong around a plan, and does not stop the release. */
export interface Mishaps {
  readonly refused?: readonly { name: string; message: string }[];
  readonly foughtOver?: readonly string[];
  /** A fact could not be read. */
  readonly incomplete?: boolean;
  readonly migrations?: readonly Underway[];
}

/** The first of these that is reported gives the state. */
const STATE_BY_REASON: readonly (readonly [Report['reason'], ReleaseState])[] = [
  ['CRDApplyFailed', 'failed'],
  ['CRDChangeRefused', 'refused'],
  ['CRDNotCompared', 'not_compared'],
  ['CRDOutdated', 'outdated'],
  ['CRDOwnedElsewhere', 'outdated'],
];

/** Whether a fact that the plan rests on could not be read, or may change without a sign from any watch. */
function isVolatile(plan: Plan): boolean {
  const uninstallCause = plan.kind === 'hold' ? plan.uninstallCause : undefined;
  const deletion = uninstallCause === 'reinstall' ? plan.uninstall : uninstallCause && plan.remediation;
  const quotesTheCluster = (refusals: readonly Refusal[]): boolean => refusals.some((entry) => 'message' in entry);
  return (
    deletion?.failure !== undefined ||
    plan.renderFailures.some(({ lasting }) => !lasting) ||
    plan.crds.some(
      ({ verdict, kept }) =>
        isSkip(verdict, 'terminating') ||
        verdict.action === 'unchecked' ||
        quotesTheCluster(verdict.action === 'refuse' ? [...verdict.refusals, ...kept] : kept),
    )
  );
}

export function planOutcome(plan: Plan, release: HelmRelease, config: ReleaseConfig, mishaps: Mishaps = {}): Outcome {
  const overwrittenByFlux = plan.kind === 'hold' ? plan.overwrittenByFlux : [];
  const { refused = [], foughtOver = [], migrations = [] } = mishaps;
  const obstacles = obstacleReports(migrations, plan.intent.chart.version);
  const isStuck = obstacles.some(({ holds }) => holds);
  const awaited = migrations.filter(({ first }) => first).map(({ migration }) => migration.crd);
  if (plan.kind === 'steps' && awaited.length > 0 && !isStuck)
    return waitingOutcome({ waiting: `the objects of ${awaited.join(', ')} are being migrated` }, config);

  const failures = [...refusedStepsReport(refused), ...contestReport(foughtOver), ...obstacles];
  const reports = [
    ...uninstallReports(plan),
    ...lastingReports(plan),
    ...nativePolicyReport(nativePolicies(release), overwrittenByFlux),
    ...configReports(config),
    ...failures,
  ];
  const [, state = 'current'] =
    STATE_BY_REASON.find(([reason]) => reports.some((entry) => entry.reason === reason)) ?? [];
  const objections = plan.crds.map(({ verdict }) => verdict).filter(isObjection);
  const kept = plan.crds.flatMap((crd) => crd.kept);
  const uninstallCause = plan.kind === 'hold' ? plan.uninstallCause : undefined;
  return {
    reinstall: uninstallCause === 'reinstall',
    inconclusive: plan.uninstall?.failure?.lasting === false || plan.crds.some(({ keptIsUnknown }) => keptIsUnknown),
    partial: plan.crds.some(({ pending }) => pending),
    kind: plan.kind === 'hold' || isStuck ? 'hold' : 'pass',
    state: overwrittenByFlux.length > 0 ? 'refused' : state,
    reports,
    dependsOnObjects: objections.length + kept.length > 0 || uninstallCause !== undefined,
    volatile: failures.length > 0 || mishaps.incomplete === true || isVolatile(plan),
  };
}

export function failureOutcome(error: unknown, config: ReleaseConfig): Outcome {
  const transient = isTransient(error) || hasStatus(error, 409);
  const grant = hasStatus(error, 403) ? missingGrant(error.message) : undefined;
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

/** Whether it has all that there is to say of the release. */
export const isComplete = ({ kind, needsGate, partial, inconclusive }: Outcome): boolean =>
  kind === 'hold' || (kind === 'pass' && !needsGate && !partial && !inconclusive);
