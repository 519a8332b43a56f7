// Reads the CRDs of one cluster for `status` and `audit`, and keeps each answer for the rest of the command.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { type ApiKind, groupOf } from '../chart/manifests.ts';
import { lazy } from '../concurrency.ts';
import { isStuckInDeletion } from '../crd/deletion.ts';
import { servingFaultOf } from '../crd/expectation.ts';
import { owns } from '../crd/field-owners.ts';
import type { CrdMetadata, CrdSpec, LiveCrd } from '../crd/types.ts';
import { hasWebhook, nearestServed, servedVersions, storageOf } from '../crd/versions.ts';
import { parseJson } from '../json.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { discover, type ServedResource } from '../kube/discovery.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import { kindNameOf } from './inventory.ts';

interface ClusterCrdMetadata extends CrdMetadata {
  readonly creationTimestamp?: string;
  readonly ownerReferences?: readonly { readonly kind: string; readonly name: string }[];
}

/** A live CRD without its schemas, which can take megabytes and are parsed only when `read` is called. */
export interface ClusterCrd extends Pick<CrdSpec, 'group' | 'names'> {
  readonly name: string;
  readonly metadata: ClusterCrdMetadata;
  /** The client that the CRD was read with, which also reads its objects. */
  readonly client: KubeClient;
  /** The names in `spec.versions`, in their order there. */
  readonly versions: readonly string[];
  readonly served: readonly string[];
  readonly storage: string;
  readonly stored: readonly string[];
  /** The served version through which objects are read with the least conversion. */
  readonly nearestServed: string | undefined;
  /** The conversion webhook, if the CRD has one. `service` is absent if the webhook has a URL instead. */
  readonly webhook?: { readonly service?: string };
  /** Why the API server does not serve the CRD, if its conditions say so. */
  readonly servingFault?: string;
  readonly isStuckInDeletion: boolean;
  read(): LiveCrd;
}

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The schemas of a whole cluster would not fit on the heap, so each spec is kept compressed outside it. */
function readerOf(metadata: CrdMetadata, status: LiveCrd['status'], spec: CrdSpec): () => LiveCrd {
  // zlib returns a view of its own larger buffer, and the copy lets that one go.
  const packed = Buffer.from(deflateRawSync(JSON.stringify(spec), { level: 1 }));
  return () => ({ metadata, status, spec: parseJson(inflateRawSync(packed).toString()) as CrdSpec });
}

function summarize(live: LiveCrd, client: KubeClient): ClusterCrd {
  const { spec, status } = live;
  const annotations = Object.entries(live.metadata.annotations ?? {}).filter(([key]) => key !== LAST_APPLIED);
  const metadata = { ...live.metadata, annotations: Object.fromEntries(annotations) };
  const service = spec.conversion?.webhook?.clientConfig?.service;
  return {
    name: metadata.name,
    metadata,
    client,
    group: spec.group,
    names: spec.names,
    versions: spec.versions.map(({ name }) => name),
    served: servedVersions(spec),
    storage: storageOf(spec),
    stored: status?.storedVersions ?? [],
    nearestServed: nearestServed(spec),
    webhook: hasWebhook(spec)
      ? { service: service ? keyOf({ ...service, name: service.name ?? '' }) : undefined }
      : undefined,
    servingFault: servingFaultOf(live),
    isStuckInDeletion: isStuckInDeletion(metadata),
    read: readerOf(metadata, status, spec),
  };
}

/** A kind that a CRD serves. `changedAt` is when the CRD was created or its versions were last written. */
export type CustomApi = ServedResource & { readonly crd: string; readonly changedAt: number };

function versionsChangedAt({ creationTimestamp, managedFields = [] }: ClusterCrdMetadata): number {
  const writes = managedFields.filter((owner) => owns(owner, 'spec', 'versions')).map(({ time }) => time);
  return Math.max(...[creationTimestamp, ...writes].map((time) => Date.parse(time ?? '') || 0));
}

export class ClusterCrds {
  readonly #client: KubeClient;
  #listed: ReadonlyMap<string, ClusterCrd> | undefined;
  #servedByKind: Map<string, ServedResource[]> | undefined;

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** Lists all CRDs. After that, `find` and `customApis` need no request for them. */
  async list(): Promise<ClusterCrd[]> {
    const crds: ClusterCrd[] = [];
    for await (const { items } of this.#client.pages<LiveCrd>(crdPath()))
      crds.push(...(items ?? []).map((live) => summarize(live, this.#client)));
    this.#listed = new Map(crds.map((crd) => [crd.name, crd]));
    return crds;
  }

  async find(name: string): Promise<ClusterCrd | undefined> {
    if (this.#listed) return this.#listed.get(name);
    const live = await this.#client.find<LiveCrd>(crdPath(name));
    return live && summarize(live, this.#client);
  }

  /** Looks only among the CRDs that `list` has found. */
  crdsOfKind(kind: string): ClusterCrd[] {
    return [...(this.#listed?.values() ?? [])].filter(({ names }) => names.kind === kind);
  }

  /** Lists every kind that the cluster serves, whether it is built in or comes from a CRD. */
  readonly servedResources = lazy(async () =>
    (await Promise.all([discover(this.#client, '/api'), discover(this.#client)])).flat(),
  );

  /** Lists each version in which the cluster serves this kind of this group. */
  async servedVersionsOf(api: ApiKind): Promise<ServedResource[]> {
    const served = await this.servedResources();
    this.#servedByKind ??= Map.groupBy(served, kindNameOf);
    return this.#servedByKind.get(kindNameOf({ ...api, group: groupOf(api) })) ?? [];
  }

  readonly customApis = lazy(async (): Promise<CustomApi[]> => {
    const crds = this.#listed?.values() ?? (await this.#client.list<LiveCrd>(crdPath(), { accept: METADATA_LIST }));
    const changes = new Map([...crds].map(({ metadata }) => [metadata.name, versionsChangedAt(metadata)]));
    return (await this.servedResources()).flatMap((api) => {
      const crd = `${api.resource}.${api.group}`;
      const changedAt = changes.get(crd);
      return changedAt === undefined ? [] : { ...api, crd, changedAt };
    });
  });
}
