// The inventory of a checkout says for each CRD who ships it and who uses it. A chart is fetched only when it is
// needed, so an inventory starts with what Kustomizations apply and with the charts of the changed releases.
import { CRD_KIND, type ChartObject } from '../chart/collect.ts';
import { withoutDescriptions } from '../crd/descriptions.ts';
import type { CrdSpec } from '../crd/types.ts';
import { asString, type JsonObject } from '../json.ts';
import { apisServedBy, groupOf, type ApiKind } from '../chart/manifests.ts';
import { isSkippedByFlux, ObjectIndex, type RepoObject } from '../repo/objects.ts';
import { once } from '../concurrency.ts';

export type GroupKind = Pick<RepoObject, 'group' | 'kind'>;

/** Names a kind as kubectl does, as in `Widget.shop.example.com`. */
export const kindNameOf = ({ group, kind }: GroupKind): string => `${kind}.${group}`;

/** One shipper's copy of a CRD. A Kustomization applies it, unless it has a `release`. */
export interface ShippedCrd {
  readonly copy: ChartObject;
  readonly release?: string;
}

/** An object of a CRD's kind. A Kustomization applies it, unless it has a `release`. */
export interface CustomResource extends RepoObject {
  /** The HelmRelease whose chart renders the object. `file` is then the template. */
  readonly release?: string;
  /** Helm installs that release anew, so the object is yet to be created. */
  readonly isInstalledAnew?: boolean;
}

/** Gives a CRD that a Kustomization applies the form of a chart's, so that either can be compared with the other. */
export function copyOfManifest({ name, body, spec, file }: RepoObject): ChartObject {
  const serves = apisServedBy(spec);
  const readSpec = (): JsonObject => withoutDescriptions(spec as CrdSpec) as JsonObject;
  const identity = { apiVersion: asString(body.apiVersion), kind: CRD_KIND, name };
  const manifest = { ...identity, labels: {}, annotations: {}, serves, digest: '', bytes: 0, readSpec };
  return { manifest, file, chart: '', templated: false, status: 'included', reason: '' };
}

/** The CRDs of one cluster and their objects, as OLD or NEW describes them. */
export class Inventory {
  /** For each CRD, the copy that was added last. */
  readonly #copies = new Map<string, ChartObject>();
  /** For each kind, all copies of its CRD. */
  readonly #byKind = new Map<string, ShippedCrd[]>();
  /** For each CRD, the HelmReleases that ship it. */
  readonly #releases = new Map<string, Set<string>>();
  readonly #manifests: ObjectIndex;
  readonly #rendered: CustomResource[] = [];

  /** `manifests` are the objects that Kustomizations apply. */
  constructor(manifests = new ObjectIndex()) {
    this.#manifests = manifests;
  }

  /** Adds CRDs that a HelmRelease ships, or without `release` CRDs that Kustomizations apply. */
  addCrds(copies: Iterable<ChartObject>, release?: string): this {
    for (const copy of copies) {
      const {
        name,
        serves: [api],
      } = copy.manifest;
      this.#copies.set(name, copy);
      if (api) once(this.#byKind, kindNameOf({ ...api, group: groupOf(api) }), () => []).push({ copy, release });
      if (release !== undefined) this.#releases.set(name, (this.#releases.get(name) ?? new Set<string>()).add(release));
    }
    return this;
  }

  addRenderedObjects(objects: readonly CustomResource[]): void {
    for (const object of objects) this.#rendered.push(object);
  }

  /** Returns a copy of the CRD, whoever ships it. */
  copyOf(crd: string): ChartObject | undefined {
    return this.#copies.get(crd);
  }

  crdsOfKind(kind: GroupKind): readonly ShippedCrd[] {
    return this.#byKind.get(kindNameOf(kind)) ?? [];
  }

  isShippedBy(crd: string, release: string): boolean {
    return this.#releases.get(crd)?.has(release) ?? false;
  }

  /** The APIs that the CRDs serve, once those of `later` have been applied over them. */
  apis(later: Inventory = this): ApiKind[] {
    return [...new Map([...this.#copies, ...later.#copies]).values()].flatMap(({ manifest }) => manifest.serves);
  }

  objectsOf({ group, names: { kind } }: CrdSpec): CustomResource[] {
    return [
      ...this.#manifests.ofKind(kind, group).filter((object) => !isSkippedByFlux(object)),
      ...this.#rendered.filter((object) => object.kind === kind && object.group === group),
    ];
  }
}
