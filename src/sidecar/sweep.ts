// A sidecar that stops can leave a CRD in the middle of a migration, and format 2 could leave a fence. A release that is
// suspended, held, deleted or without a policy gets no plan that would repair either. So a pod that starts to lead goes
// over all CRDs once.
import { setTimeout as sleep } from 'node:timers/promises';
import { fenceWriter } from '../crd/format-2.ts';
import { ORIGIN_NAME, ORIGIN_NAMESPACE, originOf } from '../crd/marks.ts';
import { MIGRATION_ANNOTATION } from '../crd/storage-move.ts';
import type { CrdMetadata, LiveCrd } from '../crd/types.ts';
import { messageOf, TransientError } from '../errors.ts';
import type { FluxApi } from '../flux/api.ts';
import { LOCAL_CLUSTER, type Target, type Targets } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import { openFences, type FenceParts } from './open-fences.ts';
import { backoffMs } from './pacing.ts';
import type { Scheduler } from './watch/scheduler.ts';
import type { Watches } from './watch/watches.ts';

export interface SweepOptions extends FenceParts {
  readonly api: FluxApi;
  readonly targets: Targets;
  /** Undefined for all namespaces. */
  readonly namespace: string | undefined;
  readonly isInScope: (release: HelmRelease) => boolean;
  readonly watches: Watches;
  readonly scheduler: Scheduler;
  /**
   * Called for each CRD in scope that has the annotation `flux-crds/migration`. The client has the release's identity
   * if the release still exists.
   */
  readonly onAbandonedMigration: (crd: CrdMetadata, client: KubeClient, release: HelmRelease | undefined) => void;
  readonly signal: AbortSignal;
}

type Cluster = Pick<Target, 'client' | 'cluster'>;

/** A piece of the sweep that is retried on its own if it fails. A task may return further tasks. */
interface Task {
  readonly subject: string;
  readonly run: () => Promise<Task[]>;
}

const MOST_PAUSE_MS = 600_000;
/** The pause before each task while releases are waiting in the queue, as they are after a restart. */
const YIELD_MS = 250;

const isMigrating = ({ annotations }: CrdMetadata): boolean => annotations?.[MIGRATION_ANNOTATION] !== undefined;

export class Sweep {
  readonly #options: SweepOptions;
  #current: AbortController | undefined;
  /** How many sweeps are running. A sweep that waits to retry does not count. */
  busy = 0;

  constructor(options: SweepOptions) {
    this.#options = options;
  }

  /** Ends the sweep that is under way, and starts a new one if this pod leads. */
  restart(): void {
    this.#current?.abort();
    if (!this.#options.leadership.isLeader) return;
    this.#current = new AbortController();
    void this.#run(AbortSignal.any([this.#current.signal, this.#options.signal]));
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { api, namespace, scheduler, log } = this.#options;
    const local = { client: api.client, cluster: LOCAL_CLUSTER };
    const seen = new Set<string>();
    const logged = new Set<Task>();
    let tasks: Task[] = [
      { subject: 'the local cluster', run: () => this.#listCrds(local, namespace, seen) },
      { subject: 'the HelmReleases', run: () => this.#listRemoteClusters(seen) },
    ];
    for (let round = 0; tasks.length > 0; round++) {
      const failed: Task[] = [];
      this.busy++;
      for (let task = tasks.shift(); task && !signal.aborted; task = tasks.shift()) {
        if (scheduler.depth > 0) await sleep(YIELD_MS);
        try {
          // A cluster's CRDs come before the next cluster, which may be slow to answer.
          tasks.unshift(...(await task.run()));
        } catch (error) {
          failed.push(task);
          if (!logged.has(task))
            log.info(
              { subject: task.subject, error: messageOf(error) },
              'cannot check for unfinished CRD work, retrying',
            );
          logged.add(task);
        }
      }
      this.busy--;
      if (signal.aborted) return;
      tasks = failed;
      await sleep(backoffMs(round, MOST_PAUSE_MS), undefined, { ref: false });
    }
  }

  /** One task for each kubeconfig and identity that a release in scope uses. */
  async #listRemoteClusters(seen: Set<string>): Promise<Task[]> {
    const { api, targets, watches } = this.#options;
    const { releases } = watches;
    await releases.watch.attempted;
    if (releases.watch.state !== 'up') throw new TransientError('their watch is not up');
    const remote = releases.keys().filter((key) => releases.get(key)?.remoteTarget !== undefined);
    return [...Map.groupBy(remote, (key) => releases.get(key)?.remoteTarget).values()].map((keys) => ({
      subject: `the cluster of HelmRelease ${keys[0] ?? ''}`,
      run: async () => {
        const key = keys.find((candidate) => releases.get(candidate));
        const release = key === undefined ? undefined : await api.release(key);
        return release ? this.#listCrds(await targets.of(release), release.metadata.namespace, seen) : [];
      },
    }));
  }

  /** Finds the CRDs that may need work, among those of a namespace's HelmReleases. Only metadata is read. */
  async #listCrds(cluster: Cluster, namespace: string | undefined, seen: Set<string>): Promise<Task[]> {
    const labelSelector = namespace === undefined ? ORIGIN_NAME : `${ORIGIN_NAMESPACE}=${namespace}`;
    const request = { accept: METADATA_LIST, query: { labelSelector } };
    const candidates: CrdMetadata[] = [];
    for await (const { items } of cluster.client.pages<Pick<LiveCrd, 'metadata'>>(crdPath(), request))
      candidates.push(
        ...(items ?? [])
          .map(({ metadata }) => metadata)
          .filter((crd) => fenceWriter(crd) !== undefined || isMigrating(crd)),
      );
    const tasks: Task[] = [];
    for (const crd of candidates) {
      // Several identities may list the same cluster.
      const id = `${cluster.cluster} ${crd.name}`;
      if (!seen.has(id)) tasks.push({ subject: `CRD ${crd.name}`, run: () => this.#visit(cluster, crd) });
      seen.add(id);
    }
    return tasks;
  }

  async #visit(cluster: Cluster, crd: CrdMetadata): Promise<Task[]> {
    const { api, targets, isInScope, onAbandonedMigration } = this.#options;
    const origin = originOf(crd);
    if (!origin) return [];
    const release = await api.release(keyOf(origin));
    // A deleted release belongs to no shard, so any shard may repair its CRDs.
    if (release && !isInScope(release)) return [];
    const target = release ? await targets.of(release) : cluster;
    if (target.cluster !== cluster.cluster) return [];

    if (isMigrating(crd)) onAbandonedMigration(crd, target.client, release);
    if (!release || !fenceWriter(crd)) return [];
    const run = (): Promise<Task[]> => openFences(this.#options, target.client, release, crd.name).then(() => []);
    return [{ subject: `CRD ${crd.name}`, run }];
  }
}
