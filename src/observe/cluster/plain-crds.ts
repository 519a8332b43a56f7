// Reads what a Kustomization's apply of plain CRDs would do to the live CRDs and to the stored objects.
import { lazy } from '../../concurrency.ts';
import { compare, SAME, type Comparison } from '../../crd/compare.ts';
import { retiredBy } from '../../crd/retirement.ts';
import { fitToLive } from '../../crd/target-spec.ts';
import type { CrdSpec, LiveCrd, Marks } from '../../crd/types.ts';
import type { CrdWrite } from '../../crd/write.ts';
import type { FluxApi } from '../../flux/api.ts';
import { settingThatSkips } from '../../flux/apply-settings.ts';
import { LOCAL_CLUSTER } from '../../flux/targets.ts';
import type { KubeClient } from '../../kube/client.ts';
import { discover } from '../../kube/discovery.ts';
import { crdPath } from '../../kube/objects.ts';
import type { PlainCrdFacts } from '../../plan/plain-crd.ts';
import { dryRun, kindConflictOf, KUSTOMIZE_CONTROLLER } from './dry-run.ts';
import type { Observer } from './observer.ts';
import { inspectObjects } from './stored-objects.ts';
import { readUsage, usageSourcesOf, type UsageSources } from './usage.ts';
import { newReads } from './validators.ts';
import { readValidity } from './validity.ts';

export interface PlainCrd {
  readonly name: string;
  readonly marks: Marks;
  readonly spec: CrdSpec;
}

export class PlainCrdObserver {
  readonly #client: KubeClient;
  readonly #sources: UsageSources;
  readonly #served = lazy(() => discover(this.#client));

  constructor({ client }: FluxApi, observer: Observer, namespace: string) {
    this.#client = client;
    this.#sources = usageSourcesOf(observer, { client, cluster: LOCAL_CLUSTER, key: '' }, namespace, newReads(client));
  }

  async observe({ name, marks, spec }: PlainCrd, skipDryRun = false): Promise<PlainCrdFacts | { skippedFor: string }> {
    const live = await this.#client.find<LiveCrd>(crdPath(name));
    const skippedFor = settingThatSkips('Kustomization', marks, live?.metadata);
    if (skippedFor) return { skippedFor };
    const { applied, result } = fitToLive(spec, live, false);
    const comparison = live ? compare(live, result) : SAME;
    const write = {
      name,
      marks,
      manager: KUSTOMIZE_CONTROLLER,
      spec: JSON.stringify(applied),
      live: live?.metadata,
      dropsWebhook: false,
    };
    return {
      name,
      exists: live !== undefined,
      comparison,
      dryRun: live && comparison.same ? undefined : await this.#askApiServer(write, skipDryRun),
      ...(live && (await this.#readEffects(live.spec, comparison))),
    };
  }

  async #askApiServer(write: CrdWrite, skipDryRun: boolean): Promise<PlainCrdFacts['dryRun']> {
    const rejection = write.live ? undefined : kindConflictOf(write, await this.#served());
    if (rejection) return { rejection };
    return skipDryRun ? undefined : (await dryRun(this.#client, write)).dryRun;
  }

  /** No object is exempt as a release's own. */
  async #readEffects(
    live: CrdSpec,
    comparison: Comparison,
  ): Promise<Pick<PlainCrdFacts, 'objects' | 'validity' | 'usage'>> {
    const { inspections, leavesNoneServed, validations, retirement } = comparison;
    const mayLoseData = inspections.length > 0 || leavesNoneServed;
    return {
      objects: mayLoseData ? (await inspectObjects(this.#client, live, comparison, () => false)).objects : undefined,
      validity: await readValidity(this.#client, live, validations, () => Promise.resolve(undefined)),
      usage: retirement && (await readUsage(live, retiredBy(retirement), 'all', this.#sources)),
    };
  }
}
