import { LRUCache } from 'lru-cache';
import type { ChartObject } from '../../chart/collect.ts';
import { compareVersions } from '../../chart/versions.ts';
import { SAME, type Comparison } from '../../crd/compare.ts';
import { expectationFor } from '../../crd/expectation.ts';
import { originLabels, stampOf, type NamespacedName } from '../../crd/marks.ts';
import { hasPlaceholderBundle } from '../../crd/target-spec.ts';
import { readSpec, type CrdMetadata, type CrdSpec, type LiveCrd } from '../../crd/types.ts';
import { lastDeployed } from '../../flux/release.ts';
import type { Target } from '../../flux/targets.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { METADATA, METADATA_LIST, type KubeClient } from '../../kube/client.ts';
import { crdPath, type KubeList } from '../../kube/objects.ts';
import type { CrdFacts, LiveFacts } from '../../plan/facts.ts';
import { differenceOf, pairOf, type CrdPair } from '../../plan/crd-pair.ts';
import type { Intent } from '../../plan/intent.ts';
import type { PlannedCrd } from '../../plan/plan.ts';
import type { Recollection } from './drift.ts';
import { SchemaHistory } from './schema-history.ts';

const USUAL_DELETION_MS = 10_000;

export interface CrdContext {
  readonly intent: Intent;
  readonly release: HelmRelease;
  readonly target: Target;
  /** A one-off plan remembers nothing. */
  readonly recollect?: Recollection;
  /** Metadata from the API server's cache, where that may stand in for a read. */
  readonly cached?: readonly CrdMetadata[];
  readonly migrationOf?: (crd: string) => CrdFacts['migration'];
}

/** A CRD's first facts, with the parsed copies that further ones are read from. */
export interface CrdReading {
  readonly facts: CrdFacts;
  readonly parsed?: CrdPair & { readonly earlier?: CrdSpec };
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

function unservedOf({ metadata, spec, status }: LiveCrd): LiveFacts['unserved'] {
  const established = status?.conditions?.find(({ type }) => type === 'Established');
  if (established?.status === 'True') return undefined;
  return { expectation: expectationFor(metadata.name, spec, []), lacksBundle: hasPlaceholderBundle(spec) };
}

const isBefore = (version = '', other = ''): boolean => (compareVersions(version, other) ?? 0) < 0;

function factsOf(
  { manifest, templated, lookedUp, postRendered, status }: ChartObject,
  live: Omit<LiveFacts, 'final'> | undefined,
  final: Comparison,
  { intent, release, recollect, migrationOf }: CrdContext,
): CrdFacts {
  const { name, digest } = manifest;
  const common = templated ? release.spec.commonMetadata : undefined;
  const labels = { ...manifest.labels, ...common?.labels };
  const annotations = { ...manifest.annotations, ...common?.annotations };
  const written = live && stampOf(live.metadata)?.version;
  const appliedBy = status === 'included' ? undefined : status === 'hook' ? 'hook' : 'helm';
  return {
    name,
    // Helm applies a further copy as it does a templated one.
    templated: templated || appliedBy !== undefined,
    appliedBy,
    excluded: status === 'excluded',
    copy: { labels, annotations, digest },
    lookedUp,
    postRendered,
    migration: migrationOf?.(name),
    ...recollect?.(name, digest, live !== undefined),
    live: live && {
      ...live,
      stuck: Date.now() - Date.parse(live.metadata.deletionTimestamp ?? '') > USUAL_DELETION_MS,
      fromLaterChart: isBefore(intent.chart.version, written),
      awaitsSuccess: isBefore(lastDeployed(release)?.chartVersion, written),
      final: differenceOf(final),
    },
  };
}

/** Compares the chart's copy of a CRD with the live one. */
export class CrdReader {
  /** For each identity, CRD and copy, the generation at which the live spec was that copy. */
  readonly #matches = new LRUCache<string, string>({ max: 10_000 });
  readonly #seen = new SchemaHistory();

  rememberWrite(target: Target, crd: PlannedCrd, written: CrdMetadata, spec: string): void {
    this.#seen.wrote(`${target.key} ${crd.name}`, written, spec, crd.putsBack && crd.isWide);
  }

  /** Only once it is served. */
  rememberMatch(target: Target, digest: string, { name, uid, generation }: CrdMetadata): void {
    this.#matches.set(`${target.key} ${name} ${digest}`, `${uid} ${generation ?? 0}`);
  }

  /** A CRD that is known to match is neither parsed nor fetched whole. */
  async read(entry: ChartObject, context: CrdContext): Promise<CrdReading> {
    const { name, digest } = entry.manifest;
    const { client, key } = context.target;
    const match = this.#matches.get(`${key} ${name} ${digest}`);
    const metadataOf = async (): Promise<CrdMetadata | undefined> =>
      context.cached?.find((metadata) => metadata.name === name) ??
      (await client.find<Pick<LiveCrd, 'metadata'>>(crdPath(name), { accept: METADATA }))?.metadata;
    const live = match && (await metadataOf());
    return live && match === `${live.uid} ${live.generation ?? 0}`
      ? { facts: factsOf(entry, { metadata: live }, SAME, context) }
      : this.readWhole(entry, context);
  }

  async readWhole(entry: ChartObject, context: CrdContext): Promise<CrdReading> {
    const { manifest, templated, file } = entry;
    const { name, digest } = manifest;
    const { intent, target } = context;
    const live = await target.client.find<LiveCrd>(crdPath(name));
    const { earlier, narrowed } = live && entry.status === 'included' ? this.#sighting(live, context) : {};
    const fieldsPutBack = templated && intent.templatesAreHelms && narrowed !== undefined;
    const spec = fieldsPutBack ? narrowed : readSpec(manifest.readSpec(), `${file}: CRD ${name}`);
    const fitted = pairOf({ name, spec, digest, templated }, live, intent);
    const unserved = live && unservedOf(live);
    if (live && fitted.final.same && !unserved && !earlier && !fieldsPutBack)
      this.rememberMatch(target, digest, live.metadata);
    const liveFacts = live && {
      metadata: live.metadata,
      unserved,
      narrowedByOthers: earlier !== undefined,
      fieldsPutBack,
    };
    const facts = {
      ...factsOf(entry, liveFacts, fitted.final, context),
      placeholderBundle: hasPlaceholderBundle(spec),
    };
    return { facts, parsed: { ...fitted, earlier } };
  }

  #sighting(live: LiveCrd, { intent, target, recollect }: CrdContext): ReturnType<SchemaHistory['saw']> {
    const key = `${target.key} ${live.metadata.name}`;
    if (!recollect || intent.policy !== 'CreateReplace') return {};
    if (intent.lossAccepted) this.#seen.forget(key);
    return this.#seen.saw(key, live);
  }
}
