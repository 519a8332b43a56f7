import type { Manifest } from '../chart/manifests.ts';
import { belongsTo, type StoredObject } from '../crd/losses.ts';
import { isKept } from '../crd/marks.ts';
import { ApiError, hasStatus, isTransient } from '../errors.ts';
import { readStored } from '../flux/helm-storage.ts';
import { historyOf, reinstallCause } from '../flux/release.ts';
import { METADATA_LIST } from '../kube/client.ts';
import { keyOf, resourcePath } from '../kube/objects.ts';
import type { Uninstall } from '../plan/facts.ts';
import type { ChartReader, Job } from './charts.ts';
import { namesAt, type Observation } from './memo.ts';

/** The first object that the release would not create again. */
async function firstStranger({ target, release }: Job, path: string): Promise<StoredObject | undefined> {
  const [{ name: helmName = '', namespace: helmNamespace = '' } = {}] = historyOf(release);
  for await (const { items } of target.client.pages<StoredObject>(path, { accept: METADATA_LIST })) {
    const found = items?.find((object) => !belongsTo({ helmName, helmNamespace }, object));
    if (found) return found;
  }
  return undefined;
}

export async function firstInUse(
  job: Job,
  crds: readonly Manifest[],
  observations: Observation[],
): Promise<Uninstall['inUse']> {
  const lists: Observation[] = [];
  for (const { name, serves } of crds) {
    const [apiVersion = '', plural = ''] = [serves[0]?.apiVersion, name.split('.')[0]];
    if (!apiVersion) continue;
    const path = resourcePath(apiVersion, plural);
    const names = await namesAt(job.target.client, path);
    const object = names ? await firstStranger(job, path) : undefined;
    if (object) {
      observations.push({ path, names });
      return { crd: name, object: keyOf(object.metadata) };
    }
    lists.push({ path, names });
  }
  observations.push(...lists);
  return undefined;
}

export const unkept = (templated: readonly Manifest[], { config }: Job): Manifest[] =>
  templated.filter((crd) => !isKept(crd) && !config.exclusion.match(crd.name));

/** What an uninstall would delete. Helm goes by its stored manifest there, whatever the live CRD says. */
export async function readUninstall(job: Job, charts: ChartReader, observations: Observation[]): Promise<Uninstall> {
  const { release, target, identity } = job;
  const reinstall = reinstallCause(release, identity.name);
  try {
    const stored = await readStored(target.client, release, 'latest');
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
