// Reads from a HelmRelease's spec and status what helm-controller has done with it, and what it will do next.
import { CRD_KIND } from '../chart/collect.ts';
import { compareVersions } from '../chart/versions.ts';
import { sha256 } from '../json.ts';
import type { ManagerSettings } from './manager-settings.ts';
import type { ObjectReference } from './references.ts';
import { conditionOf, SOURCE_KINDS, type HelmRelease, type Snapshot, type SourceRef } from './types.ts';

/** Returns undefined if the release has both or neither of `chart` and `chartRef`, or a kind that we do not know. */
export function sourceRefOf({ metadata, spec: { chart, chartRef } }: HelmRelease): SourceRef | undefined {
  if (chart && !chartRef) {
    const name = `${metadata.namespace}-${metadata.name}`;
    const kind = chart.kind || 'HelmChart';
    if (kind === 'OCIRepository') return { kind, namespace: metadata.namespace, name };
    const namespace = chart.spec.sourceRef?.namespace || metadata.namespace;
    return kind === 'HelmChart' ? { kind, namespace, name } : undefined;
  }
  const kind = SOURCE_KINDS.find((known) => known === chartRef?.kind);
  return chartRef && kind && !chart
    ? { kind, namespace: chartRef.namespace || metadata.namespace, name: chartRef.name }
    : undefined;
}

export const releaseKey = ({ metadata }: HelmRelease): string => `${metadata.namespace}/${metadata.name}`;

export const sourceKey = ({ kind, namespace, name }: ObjectReference): string => `${kind}/${namespace}/${name}`;

export function sourceKeyOf(release: HelmRelease): string {
  const ref = sourceRefOf(release);
  return ref ? sourceKey(ref) : '';
}

/** Returns the Helm release's name and namespace (helm-controller: internal/release/name.go). */
export function helmNamesOf({ metadata, spec }: HelmRelease): { helmName: string; helmNamespace: string } {
  const name = spec.releaseName || (spec.targetNamespace ? `${spec.targetNamespace}-${metadata.name}` : metadata.name);
  return {
    helmName: name.length > 53 ? `${name.slice(0, 40)}-${sha256(name).slice(0, 12)}` : name,
    helmNamespace: spec.targetNamespace || metadata.namespace,
  };
}

/** Lists the fields under which helm-controller writes crds/ itself. An unset field means Create. */
export function fluxCrdPolicyFields({ spec }: HelmRelease): string[] {
  return (['install', 'upgrade'] as const)
    .filter((action) => spec[action]?.crds !== 'Skip')
    .map((action) => `spec.${action}.crds`);
}

/**
 * Tells whether helm-controller's own handling of crds/ overwrites a CRD that exists. `Create` does so only from
 * v1.5.0 to v1.6.4, and only under server-side apply, which is the default for new releases (helm-controller:
 * internal/action/crds.go).
 * `previous` is how Helm last applied the release, and is absent for an install.
 */
export function fluxOverwritesCrds(
  { spec: { install, upgrade } }: HelmRelease,
  { clientSideApply, createKeepsCrds }: Pick<ManagerSettings, 'clientSideApply' | 'createKeepsCrds'>,
  previous?: 'server-side' | 'client-side',
): boolean {
  const createCanOverwrite = clientSideApply !== 'always' && !createKeepsCrds;
  const overwrites = (crds: string | undefined, serverSide: boolean): boolean =>
    crds === 'CreateReplace' || (crds !== 'Skip' && serverSide && createCanOverwrite);
  const installsServerSide = install?.serverSideApply ?? clientSideApply === undefined;
  const mode = upgrade?.serverSideApply ?? 'auto';
  const wasServerSide = previous ? previous === 'server-side' : installsServerSide;
  const upgradesServerSide = mode === 'auto' ? wasServerSide : mode === 'enabled';
  // What looks like an install is an upgrade if Helm has a release of that name.
  return overwrites(upgrade?.crds, upgradesServerSide) || (!previous && overwrites(install?.crds, installsServerSide));
}

/** A chart, with each form of its version that helm-controller may record. */
export interface ChartIdentity {
  readonly name: string;
  readonly version: string;
  /** The version with the digest of an OCI artifact as its build metadata. */
  readonly trackedVersion: string;
  readonly revisionDigest: string | undefined;
}

/** The identity of a chart that comes from no OCI artifact, and so has only the version of its Chart.yaml. */
export const plainIdentity = ({ name, version }: Pick<ChartIdentity, 'name' | 'version'>): ChartIdentity => ({
  name,
  version,
  trackedVersion: version,
  revisionDigest: undefined,
});

/** Returns the snapshots, newest first. */
export function historyOf({ status }: HelmRelease): Snapshot[] {
  return (status?.history ?? []).toSorted((a, b) => (b.version ?? 0) - (a.version ?? 0));
}

export const isVersionOf = (chart: ChartIdentity, version: string | undefined): boolean =>
  version === chart.version || version === chart.trackedVersion;

/** Returns what Helm last deployed, which is not the newest snapshot if that one failed. */
export const lastDeployed = (release: HelmRelease): Snapshot | undefined =>
  historyOf(release).find(({ status }) => status === 'deployed' || status === 'superseded');

/** Like `lastDeployed`, but undefined once the release has been uninstalled. */
export const deployedSnapshot = (release: HelmRelease): Snapshot | undefined =>
  isInstalled(release) ? lastDeployed(release) : undefined;

/** Tells whether this chart is `deployed`, older than the deployed one (`back`), or anything else (`new`). */
export function progressOf(release: HelmRelease, chart: ChartIdentity): 'new' | 'deployed' | 'back' {
  const deployed = lastDeployed(release);
  if (deployed?.chartName !== chart.name) return 'new';
  if (isVersionOf(chart, deployed.chartVersion)) return 'deployed';
  return (compareVersions(chart.version, deployed.chartVersion ?? '') ?? 0) < 0 ? 'back' : 'new';
}

/** Tells whether helm-controller has attempted this spec with this chart. Referenced values may have changed since. */
export function hasAttempted({ metadata, status }: HelmRelease, chart: ChartIdentity): boolean {
  const sameDigest =
    !status?.lastAttemptedRevisionDigest || status.lastAttemptedRevisionDigest === chart.revisionDigest;
  const sameChart = isVersionOf(chart, status?.lastAttemptedRevision) && sameDigest;
  return status?.lastAttemptedGeneration === metadata.generation && sameChart;
}

/** Tells whether Helm has deployed this spec with this chart, and has not failed or rolled back. */
export function hasDeployed(release: HelmRelease, chart: ChartIdentity): boolean {
  const [latest] = historyOf(release);
  // Under `preserveValues`, Helm's digest also covers the preserved values, so it differs from the attempted one.
  const sameValues =
    latest?.configDigest === release.status?.lastAttemptedConfigDigest ||
    (release.spec.upgrade?.preserveValues === true && isReady(release));
  const isChartDeployed = latest?.status === 'deployed' && isVersionOf(chart, latest.chartVersion);
  return hasAttempted(release, chart) && isChartDeployed && sameValues;
}

export function isReady(release: HelmRelease): boolean {
  return (
    release.status?.observedGeneration === release.metadata.generation &&
    conditionOf(release, 'Ready')?.status === 'True'
  );
}

/** Tells whether the release is ready, with no test or remediation still to come. */
export const isAtRest = (release: HelmRelease): boolean =>
  isReady(release) && conditionOf(release, 'Reconciling')?.status !== 'True';

/** helm-controller would not get as far as the download, so the release is not touched. */
export interface Waiting {
  /** What the release waits for. */
  readonly waiting: string;
  /** The release waits for someone to mend a fault in it, and not for Flux. */
  readonly fault?: boolean;
}

export const isSuspendedOrDeleted = ({ spec, metadata }: HelmRelease): boolean =>
  spec.suspend === true || metadata.deletionTimestamp !== undefined;

/** Tells whether helm-controller is still reconciling an earlier spec, which may have named another source. */
export function isReconcilingEarlierSpec(release: HelmRelease): boolean {
  const { status, observedGeneration = Infinity } = conditionOf(release, 'Reconciling') ?? {};
  return status === 'True' && observedGeneration < (release.metadata.generation ?? 0);
}

/** Identifies helm-controller's last attempt. */
export function attemptOf({ status = {} }: HelmRelease): string {
  return [
    status.lastAttemptedGeneration,
    status.lastAttemptedRevision,
    status.lastAttemptedRevisionDigest,
    status.lastAttemptedConfigDigest,
  ].join(' ');
}

/**
 * Tells whether Helm would upgrade the release, and not install it. An uninstall deletes Helm's record, so the snapshot
 * stays at `uninstalling` unless the history is kept.
 */
export function isInstalled(release: HelmRelease): boolean {
  const [latest] = historyOf(release);
  return latest !== undefined && latest.status !== 'uninstalled' && latest.status !== 'uninstalling';
}

/** Names the changed setting, if any, that makes helm-controller uninstall first (internal/action/verify.go). */
export function reinstallCause(release: HelmRelease, chartName: string): string | undefined {
  const { metadata, spec, status } = release;
  const [latest] = historyOf(release);
  if (!latest || !isInstalled(release) || !status?.storageNamespace) return undefined;
  const { helmName, helmNamespace } = helmNamesOf(release);
  if ((spec.storageNamespace || metadata.namespace) !== status.storageNamespace) return 'spec.storageNamespace';
  if (helmNamespace !== latest.namespace) return 'spec.targetNamespace';
  if (helmName !== latest.name) return 'spec.releaseName';
  return chartName !== latest.chartName && spec.upgrade?.chartNameChangeStrategy !== 'InPlaceUpdate'
    ? "the chart's name"
    : undefined;
}

/**
 * Tells whether helm-controller uninstalls the release if this action fails. A first failure is remediated if a retry
 * is left or `remediateLastFailure` is set (helm-controller: internal/reconcile/atomic_release.go).
 */
export function uninstallsOnFailure(
  { spec }: HelmRelease,
  action: 'install' | 'upgrade',
  { retriesByDefault = false }: Pick<ManagerSettings, 'retriesByDefault'>,
): boolean {
  const { strategy, remediation = {} } = spec[action] ?? {};
  const onlyRetries = strategy ? strategy.name === 'RetryOnFailure' : retriesByDefault;
  const remediates = (remediation.retries ?? 0) !== 0 || remediation.remediateLastFailure === true;
  const remediationUninstalls = action === 'install' || remediation.strategy === 'uninstall';
  return !onlyRetries && remediates && remediationUninstalls;
}

/** Tells whether a remediation is uninstalling the release. helm-controller says so in the status before it begins. */
export const isUninstalling = (release: HelmRelease): boolean =>
  conditionOf(release, 'Reconciling')?.message?.startsWith("Running 'uninstall' action") ?? false;

export const REQUESTED_AT = 'reconcile.fluxcd.io/requestedAt';
export const RESET_AT = 'reconcile.fluxcd.io/resetAt';
const FORCE_AT = 'reconcile.fluxcd.io/forceAt';

/**
 * Lists the annotations of a `flux reconcile helmrelease --force` or `--reset` that helm-controller has yet to act on.
 * An annotation counts only while it equals `requestedAt`.
 */
export function unhandledRequests({ metadata: { annotations = {} }, status }: HelmRelease): string[] {
  const handled = { [FORCE_AT]: status?.lastHandledForceAt, [RESET_AT]: status?.lastHandledResetAt };
  const at = annotations[REQUESTED_AT];
  return Object.entries(handled).flatMap(([key, last]) => (at && annotations[key] === at && last !== at ? [key] : []));
}

/** helm-controller honours `--force` and `--reset` only in its first try, so it drops those that the gate has held. */
export const dropsRequests = (release: HelmRelease): boolean =>
  unhandledRequests(release).length > 0 &&
  release.status?.lastHandledReconcileAt === release.metadata.annotations?.[REQUESTED_AT];

/** helm-controller has not finished handling `--force` or `--reset`. Renewing them now could make it upgrade twice. */
export const isHandlingRequests = (release: HelmRelease): boolean =>
  unhandledRequests(release).length > 0 && !dropsRequests(release);

/** Tells whether `flux reconcile --force` has asked for an upgrade, whatever is deployed. */
export const isForceRequested = (release: HelmRelease): boolean => unhandledRequests(release).includes(FORCE_AT);

/** Tells whether Flux's drift correction applies the schemas of templated CRDs again. */
export function correctsDrift({ spec: { driftDetection } }: HelmRelease): boolean {
  const ignored = driftDetection?.ignore?.some(
    ({ paths, target }) =>
      (target?.kind ?? CRD_KIND).includes(CRD_KIND) && paths.some((path) => '/spec/versions/'.startsWith(`${path}/`)),
  );
  return driftDetection?.mode === 'enabled' && !ignored;
}
