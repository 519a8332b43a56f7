// A state is the inventory of one cluster as OLD or NEW describes it. A chart is fetched only when it is needed, so a
// state starts with what Kustomizations apply and with the charts of the changed releases.
import { CRD_KIND, type ChartObject } from '../../chart/collect.ts';
import { apisServedBy, groupOf, type ApiKind } from '../../chart/manifests.ts';
import { once } from '../../concurrency.ts';
import { withoutDescriptions } from '../../crd/descriptions.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { Inventory, kindNameOf, type GroupKind } from '../../inventory/inventory.ts';
import { asString, type JsonObject } from '../../json.ts';
import { isCustomResource, type RepoObject } from '../../repo/objects.ts';

/** One shipper's copy of a CRD. */
export interface ShippedCrd {
  readonly copy: ChartObject;
  /** The label of the HelmRelease that ships the copy. Absent if a Kustomization applies it. */
  readonly release?: string;
}

export const kindOf = ({ group, names: { kind } }: CrdSpec): GroupKind => ({ group, kind });

/** Gives a CRD that a Kustomization applies the form of a chart's, so that either can be compared with the other. */
export function copyOfManifest({ name, body, spec, file }: RepoObject): ChartObject {
  const serves = apisServedBy(spec);
  const readSpec = (): JsonObject => withoutDescriptions(spec as CrdSpec) as JsonObject;
  const identity = { apiVersion: asString(body.apiVersion), kind: CRD_KIND, name };
  const manifest = { ...identity, labels: {}, annotations: {}, serves, digest: '', bytes: 0, readSpec };
  return { manifest, file, chart: '', templated: false, status: 'included', reason: '' };
}

export class State extends Inventory<ShippedCrd, RepoObject> {
  readonly customResources: readonly RepoObject[];
  readonly #byKind = new Map<string, { kind: GroupKind; crds: ShippedCrd[] }>();

  constructor(objects: readonly RepoObject[] = []) {
    super();
    this.customResources = objects.filter(isCustomResource);
    for (const object of objects) this.addObject(object);
  }

  addCrds(copies: Iterable<ChartObject>, release?: string): this {
    for (const copy of copies) {
      this.addCopy(copy.manifest.name, { copy, release });
      const [api] = copy.manifest.serves;
      const kind = api && { group: groupOf(api), kind: api.kind };
      if (kind) once(this.#byKind, kindNameOf(kind), () => ({ kind, crds: [] })).crds.push({ copy, release });
    }
    return this;
  }

  /** Returns the copy of the CRD that was added last, whoever ships it. */
  copyOf(crd: string): ChartObject | undefined {
    return this.copiesOf(crd).at(-1)?.copy;
  }

  crdsOfKind(kind: GroupKind): readonly ShippedCrd[] {
    return this.#byKind.get(kindNameOf(kind))?.crds ?? [];
  }

  /** Lists the kinds that have a CRD in this state. */
  kinds(): GroupKind[] {
    return [...this.#byKind.values()].map(({ kind }) => kind);
  }

  /** The APIs that the CRDs serve, once those of `later` have been applied over them. */
  apis(later: State = this): ApiKind[] {
    const copies = new Map([...this.copies, ...later.copies]).values();
    return [...copies].flatMap((shipped) => shipped.at(-1)?.copy.manifest.serves ?? []);
  }
}
