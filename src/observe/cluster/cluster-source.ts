// The FactSource for a live cluster. Every fact on a release is read from its target cluster, with the release's own
// identity.
import type { ChartObject } from '../../chart/collect.ts';
import { splitManifest } from '../../chart/render/rendered.ts';
import { lazy } from '../../concurrency.ts';
import { originOf } from '../../crd/marks.ts';
import type { CrdMetadata } from '../../crd/types.ts';
import { nearestServed } from '../../crd/versions.ts';
import { unlessForbidden } from '../../errors.ts';
import { forcesLastAttempt, guardCoverageOf } from '../../flux/guard.ts';
import { isInStorage, isInSync, overwritesCrds, readHelmRecord } from '../../flux/helm-storage.ts';
import { LOCAL_CLUSTER } from '../../flux/targets.ts';
import { ownerClaimsOn, readOwners } from '../../inventory/guard-owners.ts';
import { isClaimOf } from '../../inventory/ownership.ts';
import { discover } from '../../kube/discovery.ts';
import { crdPath, keyOf } from '../../kube/objects.ts';
import { helmWillAct } from '../../plan/intent.ts';
import type { CrdMemory, FactSource } from '../fact-source.ts';
import type { ClusterChart } from './charts.ts';
import { tryConversion } from './conversion.ts';
import { dryRun, isLargeSet, kindConflictOf } from './dry-run.ts';
import { findForeignObject } from './foreign-objects.ts';
import { listOwned, readCrdMetadata } from './live-crds.ts';
import { summarizeObjects } from './object-summary.ts';
import type { Observer } from './observer.ts';
import { OtherOwners } from './other-owners.ts';
import { ownerLookup } from './owner-lookup.ts';
import { inspectObjects } from './stored-objects.ts';
import { readUsage, usageSourcesOf } from './usage.ts';
import { newReads, type ClusterReads } from './validators.ts';
import { readValidity } from './validity.ts';

export interface ClusterOptions {
  /**
   * When a write gets a dry run. `never` is for a user who may not write CRDs. `unless-large` skips the dry runs of a
   * large set that is only widened, and is for a caller that writes at once and plans again after a rejection.
   */
  readonly dryRun?: 'always' | 'unless-large' | 'never';
  /**
   * Reads may come from the API server's cache. That is safe if helm-controller is not waiting, because a watch event
   * follows any change that a read has missed.
   */
  readonly mayLag?: boolean;
  /** What the sidecar remembers of the release's CRDs. A command remembers nothing. */
  readonly history?: CrdMemory['history'];
  /** Called before another HelmRelease is read, so that no later change to it is missed. */
  readonly onOtherRelease?: (key: string) => void;
}

export interface ClusterSource extends FactSource {
  /** What this source has read so far. A cached outcome is checked against it. */
  readonly reads: ClusterReads;
  readonly otherOwners: OtherOwners;
  /** The CRDs whose dry run was skipped under `unless-large`. */
  readonly withoutDryRun: ReadonlySet<string>;
}

const NO_DRY_RUN = { changesSpec: true, unknown: 'whether the API server accepts the CRDs' };

/** One blocking object is enough to confirm a hold. Narrowing needs one for each field, and a warning needs none. */
const BLOCKING_OBJECTS_TO_KEEP = { hold: 1, narrowing: Infinity, warning: 0 };

/** Returns a source for one plan of one release. */
export function clusterSource(
  observer: Observer,
  { release, identity, values, target }: ClusterChart,
  objects: readonly ChartObject[],
  { dryRun: when = 'always', mayLag, history, onOtherRelease }: ClusterOptions,
): ClusterSource {
  const { api, settings, charts, targets, crds } = observer;
  const { client } = target;
  const reads = newReads(client);
  const withoutDryRun = new Set<string>();
  const standingOf = ownerLookup(api, target, reads.unwatched);
  const usageSources = { ...usageSourcesOf(observer, target, release.metadata.namespace, reads), onOtherRelease };
  const otherOwners = new OtherOwners({ api, settings, charts, targets, target, onOtherRelease });
  const served = lazy(() => discover(client));
  // The list of owned CRDs comes from the API server's cache, so it replaces a fresh read only with `mayLag`.
  const metadataOf = async (name: string): Promise<CrdMetadata | undefined> =>
    (mayLag ? reads.owned?.find((crd) => crd.name === name) : undefined) ?? readCrdMetadata(client, name);

  return {
    settings,
    reads,
    withoutDryRun,
    otherOwners,
    memory: history && {
      history,
      knownMatch: (name, digest) => crds.knownMatch(target, { name, digest }, metadataOf),
      noteMatch: (digest, metadata) => crds.rememberMatch(target, digest, metadata),
    },

    isInHelmStorage: () => isInStorage(client, release),
    async isGuarded(copies, intent) {
      if (target.cluster !== LOCAL_CLUSTER || !(await observer.guardCovers(release.metadata.namespace))) return false;
      // The guard obeys every owner that the labels name, so one that cannot be read may have switched it off.
      const claims = copies.flatMap(ownerClaimsOn).filter((claim) => !isClaimOf(intent.release, claim));
      const others = await readOwners(api, claims);
      if (others.some(({ object }) => object === undefined)) return false;
      const owners = [{ kind: 'HelmRelease', object: release }, ...others];
      const coverage = guardCoverageOf(copies, owners, (owner) =>
        owner === release ? intent.lossAccepted : forcesLastAttempt(owner),
      );
      return coverage.kind === 'covered';
    },
    isInSync: () => isInSync(client, release, identity, values),
    fluxOverwritesCrds: lazy(() => overwritesCrds(client, release, identity.name, settings)),
    deployedObjects: lazy(async () => {
      const record = await readHelmRecord(client, release, 'deployed').catch(unlessForbidden);
      return record && splitManifest(record.manifest ?? '');
    }),
    crdsInHelmManifest: async () =>
      charts.inManifest((await readHelmRecord(client, release, 'latest'))?.manifest ?? ''),

    ownedCrds: async () => (reads.owned = await listOwned(client, release.metadata)),
    liveCrd: (name) => client.find(crdPath(name)),
    otherOwner: (live, withChart) => otherOwners.of(live, withChart),
    stillSharing: (keys, crd) => otherOwners.stillSharing(keys, crd),
    sharer: (key, crd) => otherOwners.sharer(key, crd),
    isOwnerGone: async (claim, live) =>
      (await standingOf(claim, live.name, originOf(live) && release.status?.storageNamespace)) !== 'owns',
    async dryRun({ write, onlyWidens }, intent) {
      const { name, spec, live } = write;
      if (when === 'never') return { spec, dryRun: NO_DRY_RUN };
      const rejection = live ? undefined : kindConflictOf(write, await served());
      if (rejection) return { spec, dryRun: { rejection } };
      const maySkip = when === 'unless-large' && onlyWidens && helmWillAct(intent) && isLargeSet(objects);
      if (!maySkip) return dryRun(client, write);
      withoutDryRun.add(name);
      return { spec, dryRun: NO_DRY_RUN };
    },

    async losses({ live, comparison, isOwn, purpose, signal }) {
      const inspected = await inspectObjects(client, live, comparison, isOwn, signal);
      reads.blockingObjects.push(...inspected.blockingObjects.slice(0, BLOCKING_OBJECTS_TO_KEEP[purpose]));
      return inspected.objects;
    },
    validity: (live, validations, ownCopies, signal) => readValidity(client, live, validations, ownCopies, signal),
    usage(live, retired, depth, intent) {
      const releaseBeingMoved = helmWillAct(intent) ? keyOf(intent.release) : undefined;
      return readUsage(live, retired, depth, { ...usageSources, releaseBeingMoved });
    },
    async managedFields(live, signal) {
      const { count, named, clients } = await summarizeObjects(client, live, nearestServed(live) ?? '', signal);
      return { count, named, clients };
    },
    conversion: (spec, to, from) => tryConversion(client, spec, to, from),
    foreignObject: async (manifests) => ({ inUse: await findForeignObject(reads, release, manifests) }),
  };
}
