// Reads what an uninstall of the release would delete.
import { CRD_KIND, type ChartObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { isHook } from '../crd/marks.ts';
import type { CrdMetadata } from '../crd/types.ts';
import { ApiError, hasStatus, isTransient, unlessForbidden } from '../errors.ts';
import { isInstalled, reinstallCause, uninstallsOnFailure } from '../flux/release.ts';
import type { Deletion, Remediation, Uninstall } from '../plan/facts.ts';
import { deletedByUninstall } from '../plan/deletion/uninstall.ts';
import type { ObserveContext } from './context.ts';
import { mapConcurrently } from '../concurrency.ts';

/** Returns the CRDs that Helm puts in its manifest, whether or not the sidecar would write them. It leaves out hooks. */
export function crdsForHelmManifest(objects: readonly Pick<ChartObject, 'manifest' | 'templated'>[]): Manifest[] {
  const rendered = objects.flatMap(({ templated, manifest }) => (templated ? manifest : []));
  const crds = rendered.filter((manifest) => manifest.kind === CRD_KIND && !isHook(manifest));
  return [...new Map(crds.map((crd) => [crd.name, crd])).values()];
}

/** Leaves out the CRDs whose deletion the guard would refuse. */
async function withoutGuarded(
  crds: readonly Manifest[],
  live: readonly CrdMetadata[],
  { source, intent }: ObserveContext,
): Promise<Manifest[]> {
  const areGuarded = await mapConcurrently(crds, (crd) =>
    source.isGuarded([crd, ...live.filter(({ name }) => name === crd.name)], intent),
  );
  return crds.filter((_crd, i) => !areGuarded[i]);
}

/** A lasting refusal by the API server becomes a fact. Any other error is thrown, so that the reconcile is retried. */
async function readDeletion(read: () => Promise<Manifest[]>, { source }: ObserveContext): Promise<Deletion> {
  let unprotected: string[] = [];
  try {
    const crds = await read();
    unprotected = crds.map(({ name }) => name).sort();
    return { unprotected, ...(await source.foreignObject(crds)) };
  } catch (error) {
    if (isTransient(error) || !(error instanceof ApiError)) throw error;
    return { unprotected, failure: { message: error.message, lasting: hasStatus(error, 403) } };
  }
}

/**
 * Reads what an uninstall would delete now. The answer only feeds a warning, unless helm-controller is about to
 * reinstall the release and `crds.force` has not accepted the loss.
 */
export async function readUninstall(
  objects: readonly ChartObject[],
  live: readonly CrdMetadata[],
  context: ObserveContext,
): Promise<Uninstall> {
  const { source, chart, intent, warningChecks } = context;
  const reinstall = reinstallCause(chart.release, chart.identity.name);
  // A warning would ask for the very protection that the upgrade under way brings. A reinstall comes before that.
  const rendered = reinstall || intent.kind === 'narrowing' ? [] : objects.filter(({ templated }) => templated);
  const isAboutToBeKept = (name: string): boolean =>
    rendered.some(({ manifest }) => manifest.name === name && deletedByUninstall([manifest]).length === 0);
  const readDeletedCrds = async (): Promise<Manifest[]> => {
    // The guard would save the objects in a reinstall too, but Helm would wait for minutes while the operator is gone.
    if (!reinstall && (await source.isGuarded(live, intent))) return [];
    const crds = deletedByUninstall(await source.crdsInHelmManifest(), chart.config.exclusion);
    const unkept = crds.filter(({ name }) => !isAboutToBeKept(name));
    return reinstall ? crds : withoutGuarded(unkept, live, context);
  };
  const check = (): Promise<Deletion> => readDeletion(readDeletedCrds, context);
  const unchecked = (message: string): Deletion => ({ unprotected: [], failure: { message, lasting: false } });
  const deletion = await (reinstall && !intent.lossAccepted ? check() : warningChecks.run(check, unchecked));
  return { ...deletion, reinstall };
}

/** Returns helm-controller's next action, if a failure of that action would be remediated with an uninstall. */
async function remediatedAction({
  source,
  chart: { release },
}: ObserveContext): Promise<Remediation['action'] | undefined> {
  const actions = (['install', 'upgrade'] as const).filter((action) =>
    uninstallsOnFailure(release, action, source.settings),
  );
  if (actions.length === 0) return undefined;
  const next = isInstalled(release) || (await source.isInHelmStorage()) ? 'upgrade' : 'install';
  return actions.find((action) => action === next);
}

/**
 * Reads what a remediation would delete, given the live CRDs that Helm is about to put in its manifest. Helm stores
 * that manifest before it acts, so a `keep` annotation that arrives with this change already protects a CRD.
 */
export async function readRemediation(
  templated: readonly Manifest[],
  live: readonly CrdMetadata[],
  context: ObserveContext,
): Promise<Remediation | undefined> {
  const crds = deletedByUninstall(templated, context.chart.config.exclusion);
  if (crds.length === 0) return undefined;
  // Helm cannot act either if the release's identity may not list its records.
  const action = await remediatedAction(context).catch(unlessForbidden);
  if (!action) return undefined;
  const unguarded = await withoutGuarded(crds, live, context);
  const leftToGuard = crds.filter((crd) => !unguarded.includes(crd)).map(({ name }) => name);
  return { ...(await readDeletion(() => Promise.resolve(unguarded), context)), action, leftToGuard };
}
