// `flux-crds plan FILE...` checks plain CRDs against the live CRDs and the stored objects, as a Kustomization would
// apply them. The cluster is read with the user's own identity.
import { mapConcurrently } from '../../concurrency.ts';
import { compare, SAME, type Comparison } from '../../crd/compare.ts';
import { retiredBy } from '../../crd/retirement.ts';
import { fitToLive } from '../../crd/target-spec.ts';
import type { CrdSpec, LiveCrd } from '../../crd/types.ts';
import { manifestOf, type CrdWrite } from '../../crd/write.ts';
import { hasStatus, InputError, isRefusal } from '../../errors.ts';
import { settingThatSkips } from '../../flux/apply-settings.ts';
import { LOCAL_CLUSTER } from '../../flux/targets.ts';
import type { KubeClient } from '../../kube/client.ts';
import { discover, type ServedResource } from '../../kube/discovery.ts';
import { crdPath } from '../../kube/objects.ts';
import { kindConflictOf } from '../../observe/cluster/dry-run.ts';
import { KustomizationUsers } from '../../observe/cluster/kustomization-users.ts';
import { inspectObjects } from '../../observe/cluster/stored-objects.ts';
import { readUsage, type UsageSources } from '../../observe/cluster/usage.ts';
import { readValidity } from '../../observe/cluster/validity.ts';
import type { PlainCrdFacts } from '../../plan/plain-crd.ts';
import { unguardedResultOf } from '../../plan/result.ts';
import { plainCrdView, skippedCrdView } from '../../report/plain-crd.ts';
import type { CrdView, PlanView } from '../../report/plan-view.ts';
import { missingGrant } from '../../report/wording.ts';
import { exclusionFromFlags } from '../chart-flags.ts';
import type { PlanContext } from './context.ts';
import { readPlainCrds, type PlainCrd } from './crd-files.ts';

const FIELD_MANAGER = 'kustomize-controller';

/** The sidecar drops a key that the API server does not know. kustomize-controller fails on it, and so does this. */
async function dryRunApply(client: KubeClient, write: CrdWrite): Promise<PlainCrdFacts['dryRun']> {
  const { name, live, manager } = write;
  const manifest = manifestOf({ ...write, live: undefined });
  try {
    const { metadata } = await client.apply<LiveCrd>(crdPath(name), manifest, { fieldManager: manager, dryRun: 'All' });
    return { changesSpec: metadata.generation !== live?.generation };
  } catch (error) {
    const grant = hasStatus(error, 403) ? missingGrant(error.message) : undefined;
    if (grant) throw new InputError(`${grant.message} Or pass --skip-dry-run`);
    const hasUnknownKey = hasStatus(error, 500) && error.message.includes('failed to create typed patch object');
    if (hasUnknownKey || isRefusal(error)) return { rejection: error.message };
    throw error;
  }
}

/** Reads what the change would do to the stored objects. No object is exempt as a release's own. */
async function readEffects(
  sources: UsageSources,
  live: CrdSpec,
  comparison: Comparison,
): Promise<Pick<PlainCrdFacts, 'objects' | 'validity' | 'usage'>> {
  const { client } = sources.target;
  const { inspections, leavesNoneServed, validations, retirement } = comparison;
  const mayLoseData = inspections.length > 0 || leavesNoneServed;
  return {
    objects: mayLoseData ? (await inspectObjects(client, live, comparison, () => false)).objects : undefined,
    validity: await readValidity(client, live, validations, () => Promise.resolve(undefined)),
    usage: retirement && (await readUsage(live, retiredBy(retirement), 'all', sources)),
  };
}

function usageSourcesOf({ api, observer, namespace }: PlanContext): UsageSources {
  const target = { client: api.client, cluster: LOCAL_CLUSTER, key: '' };
  return {
    api,
    target,
    namespace,
    targets: observer.targets,
    kustomizationUsers: new KustomizationUsers(api, target, observer.pendingRevisions),
    releaseBeingMoved: undefined,
    blockingObjects: [],
    rechecks: [],
  };
}

/** What all CRDs of one run share. `served` is the cluster's discovery. */
interface SharedReaders {
  readonly sources: UsageSources;
  readonly served: readonly ServedResource[];
  readonly skipDryRun: boolean;
}

async function askApiServer(
  write: CrdWrite,
  { sources, served, skipDryRun }: SharedReaders,
): Promise<PlainCrdFacts['dryRun']> {
  const conflict = write.live ? undefined : kindConflictOf(write, served);
  if (conflict) return { rejection: conflict };
  return skipDryRun ? undefined : dryRunApply(sources.target.client, write);
}

async function planCrd({ name, marks, spec }: PlainCrd, readers: SharedReaders): Promise<CrdView> {
  const live = await readers.sources.target.client.find<LiveCrd>(crdPath(name));
  const setting = settingThatSkips('Kustomization', marks, live?.metadata);
  if (setting) return skippedCrdView(name, `it has ${setting}`);
  const { applied, result, dropsWebhook } = fitToLive(spec, live, false);
  const comparison = live ? compare(live, result) : SAME;
  const write = {
    name,
    marks,
    manager: FIELD_MANAGER,
    spec: JSON.stringify(applied),
    live: live?.metadata,
    dropsWebhook,
  };
  return plainCrdView({
    name,
    exists: live !== undefined,
    comparison,
    dryRun: live && comparison.same ? undefined : await askApiServer(write, readers),
    ...(live && (await readEffects(readers.sources, live.spec, comparison))),
  });
}

export async function planPlainCrds(context: PlanContext, paths: readonly string[]): Promise<PlanView> {
  const { api, flags } = context;
  const { skipDryRun = false } = flags;
  const exclusion = exclusionFromFlags(flags);
  const manifests = await readPlainCrds(paths, flags.kustomizeBinary);
  const readers = { sources: usageSourcesOf(context), served: await discover(api.client), skipDryRun };
  const crds = await mapConcurrently(manifests, async (crd) => {
    const pattern = exclusion.match(crd.name);
    return pattern === undefined ? planCrd(crd, readers) : skippedCrdView(crd.name, `excluded by ${pattern}`);
  });
  const actions = crds.map(({ action }) => action).filter((action) => action !== 'skipped');
  const result = unguardedResultOf(actions, true);
  const unknown = skipDryRun && result !== 'unchanged' ? ['whether the API server accepts the CRDs'] : [];
  return { result, release: null, chart: null, held: null, waiting: null, crds, reports: [], unknown };
}
