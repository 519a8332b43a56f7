// A sidecar that stops can leave a CRD in the middle of a migration, and format 2 could leave a fence. A release that is
// suspended, held, deleted or without a policy gets no plan that would repair either. So a pod that starts to lead goes
// over all CRDs once.
import PQueue from 'p-queue';
import { pause } from '../concurrency.ts';
import { fenceWriter } from '../crd/format-2.ts';
import { ORIGIN_NAME, ORIGIN_NAMESPACE, originOf } from '../crd/marks.ts';
import { MIGRATION_ANNOTATION } from '../crd/storage-move.ts';
import type { CrdMetadata, LiveCrd } from '../crd/types.ts';
import { messageOf, TransientError } from '../errors.ts';
import { LOCAL_CLUSTER, type Target } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { METADATA_LIST } from '../kube/client.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import type { Migrations } from './migrations.ts';
import { openFences, type FenceParts } from './open-fences.ts';
import { backoffMs } from './pacing.ts';
import type { Scheduler } from './watch/scheduler.ts';
import type { Watches } from './watch/watches.ts';

export interface SweepOptions extends FenceParts {
  /** Undefined for all namespaces. */
  readonly namespace: string | undefined;
  readonly isInScope: (release: HelmRelease) => boolean;
  readonly watches: Watches;
  readonly scheduler: Scheduler;
  readonly migrations: Migrations;
  /** The work in this queue counts in `flux_crds_work_in_flight`. */
  readonly inFlight: PQueue;
  readonly signal: AbortSignal;
}

type Cluster = Pick<Target, 'client' | 'cluster'>;

const MOST_PAUSE_MS = 600_000;
/** The pause before each task while releases are waiting in the queue, as they are after a restart. */
const YIELD_MS = 250;
/** A cluster's CRDs come before the next cluster, which may be slow to answer. */
const CRD_PRIORITY = 1;

const isMigrating = ({ annotations }: CrdMetadata): boolean => annotations?.[MIGRATION_ANNOTATION] !== undefined;

export class Sweep {
  readonly #options: SweepOptions;
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #stopped = new AbortController();
  /** Several identities may list the same cluster, and each CRD is visited once. */
  readonly #seen = new Set<string>();

  constructor(options: SweepOptions) {
    this.#options = options;
    const local = { client: options.observer.api.client, cluster: LOCAL_CLUSTER };
    void this.#run('the local cluster', () => this.#listCrds(local, options.namespace));
    void this.#run('the HelmReleases', () => this.#listRemoteClusters());
  }

  stop(): void {
    this.#stopped.abort();
  }

  /** Runs a task when its turn comes, and again until it succeeds. A task that waits to retry holds up no other. */
  async #run(subject: string, task: () => Promise<void>, priority = 0): Promise<void> {
    const { scheduler, inFlight, log } = this.#options;
    const signal = AbortSignal.any([this.#options.signal, this.#stopped.signal]);
    const attempt = async (): Promise<void> => {
      if (scheduler.depth > 0) await pause(YIELD_MS, signal);
      if (!signal.aborted) await task();
    };
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        await inFlight.add(() => this.#queue.add(attempt, { priority }));
        return;
      } catch (error) {
        if (failures === 0)
          log.info({ subject, error: messageOf(error) }, 'cannot check for unfinished CRD work, retrying');
        await pause(backoffMs(failures, MOST_PAUSE_MS), signal);
      }
    }
  }

  /** Starts one task for each kubeconfig and identity that a release in scope uses. */
  async #listRemoteClusters(): Promise<void> {
    const { api, targets } = this.#options.observer;
    const { releases } = this.#options.watches;
    await releases.watch.attempted;
    if (releases.watch.state !== 'up') throw new TransientError('their watch is not up');
    const remote = releases.keys().filter((key) => releases.get(key)?.remoteTarget !== undefined);
    for (const keys of Map.groupBy(remote, (key) => releases.get(key)?.remoteTarget).values())
      void this.#run(`the cluster of HelmRelease ${keys[0] ?? ''}`, async () => {
        const key = keys.find((candidate) => releases.get(candidate));
        const release = key === undefined ? undefined : await api.release(key);
        if (release) await this.#listCrds(await targets.of(release), release.metadata.namespace);
      });
  }

  /** Finds the CRDs that may need work, among those of a namespace's HelmReleases. Only metadata is read. */
  async #listCrds(cluster: Cluster, namespace: string | undefined): Promise<void> {
    const labelSelector = namespace === undefined ? ORIGIN_NAME : `${ORIGIN_NAMESPACE}=${namespace}`;
    const request = { accept: METADATA_LIST, query: { labelSelector } };
    for await (const { items } of cluster.client.pages<Pick<LiveCrd, 'metadata'>>(crdPath(), request))
      for (const { metadata: crd } of items ?? []) {
        const id = `${cluster.cluster} ${crd.name}`;
        if (this.#seen.has(id) || !(fenceWriter(crd) || isMigrating(crd))) continue;
        this.#seen.add(id);
        void this.#run(`CRD ${crd.name}`, () => this.#visit(cluster, crd), CRD_PRIORITY);
      }
  }

  async #visit(cluster: Cluster, crd: CrdMetadata): Promise<void> {
    const { observer, isInScope, migrations } = this.#options;
    const origin = originOf(crd);
    if (!origin) return;
    const release = await observer.api.release(keyOf(origin));
    // A deleted release belongs to no shard, so any shard may repair its CRDs.
    if (release && !isInScope(release)) return;
    const target = release ? await observer.targets.of(release) : cluster;
    if (target.cluster !== cluster.cluster) return;

    if (isMigrating(crd)) migrations.moveBackAbandoned(crd, target.client, release !== undefined);
    if (release && fenceWriter(crd))
      void this.#run(
        `CRD ${crd.name}`,
        () => openFences(this.#options, target.client, release, crd.name),
        CRD_PRIORITY,
      );
  }
}
