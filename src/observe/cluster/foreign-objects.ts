import type { Manifest } from '../../chart/manifests.ts';
import { belongsTo, type StoredObject } from '../../crd/losses.ts';
import { isKept } from '../../crd/marks.ts';
import type { LiveCrd } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { ApiError, hasStatus, isTransient } from '../../errors.ts';
import { isInStorage, readHelmRecord } from '../../flux/helm-storage.ts';
import type { ManagerSettings } from '../../flux/manager-settings.ts';
import { helmNamesOf, historyOf, isInstalled, reinstallCause, uninstallsOnFailure } from '../../flux/release.ts';
import { METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, keyOf, resourcePath } from '../../kube/objects.ts';
import type { Remediation, Uninstall } from '../../plan/facts.ts';
import type { ChartReader, ClusterChart } from './charts.ts';
import { namesAt, type Observation } from './outcome-cache.ts';
import type { NeedContext } from '../needs.ts';

/** The first object that the release would not create again. */
async function firstStranger({ target, release }: ClusterChart, path: string): Promise<StoredObject | undefined> {
  const [latest] = historyOf(release);
  const names = latest ? { helmName: latest.name ?? '', helmNamespace: latest.namespace ?? '' } : helmNamesOf(release);
  for await (const { items } of target.client.pages<StoredObject>(path, { accept: METADATA_LIST })) {
    const found = items?.find((object) => !belongsTo(names, object));
    if (found) return found;
  }
  return undefined;
}

/** Undefined if no object can be listed. The version in Helm's manifest may have left the live CRD since. */
async function firstPage(client: KubeClient, { name, serves }: Manifest): Promise<Observation | undefined> {
  const through = async (apiVersion: string): Promise<Observation | undefined> => {
    const path = resourcePath(apiVersion, name.split('.')[0] ?? '');
    const names = await namesAt(client, path);
    return names === undefined ? undefined : { path, names };
  };
  const page = serves[0] && (await through(serves[0].apiVersion));
  const live = page ? undefined : await client.find<LiveCrd>(crdPath(name));
  const version = live && nearestServed(live.spec);
  return version ? through(`${live.spec.group}/${version}`) : page;
}

export async function firstInUse(
  job: ClusterChart,
  crds: readonly Manifest[],
  observations: Observation[],
): Promise<Uninstall['inUse']> {
  const lists: Observation[] = [];
  for (const crd of crds) {
    const page = await firstPage(job.target.client, crd);
    const object = page?.names ? await firstStranger(job, page.path) : undefined;
    if (page && object) {
      observations.push(page);
      return { crd: crd.name, object: keyOf(object.metadata) };
    }
    if (page) lists.push(page);
  }
  observations.push(...lists);
  return undefined;
}

export const unkept = (templated: readonly Manifest[], { config }: ClusterChart): Manifest[] =>
  templated.filter((crd) => !isKept(crd) && !config.exclusion.match(crd.name));

/** What an uninstall would delete. Helm goes by its stored manifest there, whatever the live CRD says. */
async function checkUninstall(job: ClusterChart, charts: ChartReader, observations: Observation[]): Promise<Uninstall> {
  const { release, target, identity } = job;
  const reinstall = reinstallCause(release, identity.name);
  try {
    const stored = await readHelmRecord(target.client, release, 'latest');
    const crds = unkept(await charts.inManifest(stored?.manifest ?? ''), job);
    return {
      reinstall,
      unprotected: crds.map(({ name }) => name).sort(),
      inUse: await firstInUse(job, crds, observations),
    };
  } catch (error) {
    // Without a reinstall this is only for a warning, which is no reason to keep a release waiting.
    if (reinstall && (isTransient(error) || !(error instanceof ApiError))) throw error;
    const lasting = hasStatus(error, 403);
    return { reinstall, unprotected: [], failure: { message: (error as Error).message, lasting } };
  }
}

/** helm-controller's next action, if it would answer a failure of that action with an uninstall. */
async function remediatedAction(
  { release, target }: ClusterChart,
  settings: ManagerSettings,
): Promise<Remediation['action'] | undefined> {
  const actions = (['install', 'upgrade'] as const).filter((action) => uninstallsOnFailure(release, action, settings));
  if (actions.length === 0) return undefined;
  const next = isInstalled(release) || (await isInStorage(target.client, release)) ? 'upgrade' : 'install';
  return actions.find((action) => action === next);
}

/**
 * What a remediation would delete, given the live CRDs that Helm is about to put in its manifest. Helm stores that
 * manifest before it acts, so protection that comes with this very change counts.
 */
export async function readRemediation(
  job: ClusterChart,
  templated: readonly Manifest[],
  settings: ManagerSettings,
  observations: Observation[],
): Promise<Remediation | undefined> {
  const crds = isKept(job.release.spec.commonMetadata ?? {}) ? [] : unkept(templated, job);
  if (crds.length === 0) return undefined;
  const action = await remediatedAction(job, settings).catch((error: unknown) => {
    // Helm cannot act either if the release's identity may not list its records.
    if (!hasStatus(error, 403)) throw error;
  });
  if (!action) return undefined;
  const unprotected = crds.map(({ name }) => name).sort();
  try {
    return { action, unprotected, inUse: await firstInUse(job, crds, observations) };
  } catch (error) {
    if (isTransient(error) || !(error instanceof ApiError)) throw error;
    return { action, unprotected, failure: { message: error.message, lasting: hasStatus(error, 403) } };
  }
}

/** The answer only feeds a warning, unless helm-controller is about to uninstall and no loss has been accepted. */
export function readUninstall(
  job: ClusterChart,
  charts: ChartReader,
  { intent, witnesses, warningChecks }: NeedContext,
): Promise<Uninstall> {
  const reinstall = reinstallCause(job.release, job.identity.name);
  const check = (): Promise<Uninstall> => checkUninstall(job, charts, witnesses);
  if (reinstall && !intent.lossAccepted) return check();
  return warningChecks.run(check, (message) => ({ reinstall, unprotected: [], failure: { message, lasting: false } }));
}
