import { LRUCache } from 'lru-cache';
import type { Entry } from '../chart/collect.ts';
import { compareVersions } from '../chart/versions.ts';
import { SAME, type Comparison } from '../crd/compare.ts';
import { expectationFor } from '../crd/expectation.ts';
import { originLabels, stampOf, type NamespacedName } from '../crd/marks.ts';
import { hasPlaceholderBundle } from '../crd/target-spec.ts';
import { readSpec, type CrdMetadata, type LiveCrd } from '../crd/types.ts';
import { isPostRendered } from '../flux/post-renderers.ts';
import type { Target } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { crdPath, type KubeList } from '../kube/objects.ts';
import type { CrdFacts, Difference, LiveFacts } from '../plan/facts.ts';
import { fit, type Fit } from '../plan/fit.ts';
import type { Intent } from '../plan/intent.ts';
import type { Recollection } from './drift.ts';

const USUAL_DELETION_MS = 10_000;

export interface CrdContext {
  readonly intent: Intent;
  readonly release: HelmRelease;
  readonly target: Target;
  /** A one-off plan remembers nothing. */
  readonly recollect?: Recollection;
}

/** A CRD's first facts, with the parsed copies that further ones are read from. */
export interface CrdReading {
  readonly facts: CrdFacts;
  readonly parsed?: Fit & { readonly live: LiveCrd | undefined };
}

/** Served from the API server's cache. From etcd, a list by label would decode every CRD of the cluster. */
export async function listOwned(client: KubeClient, release: NamespacedName): Promise<CrdMetadata[]> {
  const labelSelector = Object.entries(originLabels(release))
    .map((label) => label.join('='))
    .join(',');
  const request = { accept: METADATA_LIST, query: { labelSelector, resourceVersion: '0' } };
  const { items } = await client.request<KubeList<Pick<LiveCrd, 'metadata'>>>(crdPath(), request);
  return (items ?? []).map(({ metadata }) => metadata);
}

const differenceOf = ({ inspections, ...rest }: Comparison): Difference => ({
  ...rest,
  suspect: inspections.length > 0,
});

function unservedOf({ metadata, spec, status }: LiveCrd): LiveFacts['unserved'] {
  const established = status?.conditions?.find(({ type }) => type === 'Established');
  if (established?.status === 'True') return undefined;
  return { expectation: expectationFor(metadata.name, spec, []), lacksBundle: hasPlaceholderBundle(spec) };
}

function factsOf(
  { manifest, templated, lookedUp }: Entry,
  live: Pick<LiveFacts, 'metadata' | 'unserved'> | undefined,
  { final, next, retiring }: Omit<Fit, 'target'>,
  { intent, release, recollect }: CrdContext,
): CrdFacts {
  const { name } = manifest;
  // The copy that still serves a retired version is another copy, and the final one is an upgrade of it.
  const digest = [manifest.digest, ...retiring].join('+');
  const common = templated ? release.spec.commonMetadata : undefined;
  const labels = { ...manifest.labels, ...common?.labels };
  const annotations = { ...manifest.annotations, ...common?.annotations };
  const written = live && stampOf(live.metadata)?.version;
  return {
    name,
    templated,
    copy: { labels, annotations, digest },
    retiring,
    lookedUp,
    postRendered: templated && isPostRendered(release, name),
    ...recollect?.(name, digest, live !== undefined),
    live: live && {
      ...live,
      stuck: Date.now() - Date.parse(live.metadata.deletionTimestamp ?? '') > USUAL_DELETION_MS,
      fromLaterChart: (compareVersions(intent.chart.version, written ?? '') ?? 0) < 0,
      final: differenceOf(final),
      next: differenceOf(next),
    },
  };
}

/** Compares the chart's copy of a CRD with the live one. */
export class CrdReader {
  /** For each identity, CRD and copy, the generation at which the live spec was that copy. */
  readonly #matches = new LRUCache<string, string>({ max: 10_000 });

  rememberMatch(target: Target, digest: string, { name, uid, generation }: CrdMetadata): void {
    this.#matches.set(`${target.key} ${name} ${digest}`, `${uid} ${generation ?? 0}`);
  }

  /** A CRD that is known to match is neither parsed nor fetched whole. */
  async read(entry: Entry, context: CrdContext): Promise<CrdReading> {
    const { name, digest } = entry.manifest;
    const { client, key } = context.target;
    const match = this.#matches.get(`${key} ${name} ${digest}`);
    const live = match && (await client.find<Pick<LiveCrd, 'metadata'>>(crdPath(name), { accept: METADATA }))?.metadata;
    return live && match === `${live.uid} ${live.generation ?? 0}`
      ? { facts: factsOf(entry, { metadata: live }, { final: SAME, next: SAME, retiring: [] }, context) }
      : this.readWhole(entry, context);
  }

  async readWhole(entry: Entry, context: CrdContext): Promise<CrdReading> {
    const { manifest, templated, file } = entry;
    const { name, digest } = manifest;
    const live = await context.target.client.find<LiveCrd>(crdPath(name));
    const spec = readSpec(manifest.readSpec(), `${file}: CRD ${name}`);
    const fitted = fit({ spec, digest, templated }, live, context.intent);
    const unserved = live && unservedOf(live);
    if (live && fitted.final.same && !unserved) this.rememberMatch(context.target, digest, live.metadata);
    const facts = factsOf(entry, live && { metadata: live.metadata, unserved }, fitted, context);
    return { facts: { ...facts, placeholderBundle: hasPlaceholderBundle(spec) }, parsed: { ...fitted, live } };
  }
}
