// The inventory of a checkout says for each CRD who ships it and who uses it. A chart is fetched only when it is
// needed, so an inventory starts with what Kustomizations apply and with the charts of the changed releases.
import { CRD_KIND, type ChartObject } from '../chart/collect.ts';
import { withoutDescriptions } from '../crd/descriptions.ts';
import type { CrdSpec } from '../crd/types.ts';
import { asString, type JsonObject } from '../json.ts';
import { apisServedBy, type ApiKind } from '../chart/manifests.ts';
import { isSkippedByFlux, ObjectIndex, type RepoObject } from '../repo/objects.ts';

export type GroupKind = Pick<RepoObject, 'group' | 'kind'>;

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
      const { name } = copy.manifest;
      this.#copies.set(name, copy);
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

  isShippedBy(crd: string, release: string): boolean {
    return this.#releases.get(crd)?.has(release) ?? false;
  }

  /** The APIs that each CRD serves, by the CRD's name. */
  servedApis(): Map<string, readonly ApiKind[]> {
    return new Map([...this.#copies].map(([name, { manifest }]) => [name, manifest.serves]));
  }

  objectsOf({ group, names: { kind } }: CrdSpec): CustomResource[] {
    return [
      ...this.#manifests.ofKind(kind, group).filter((object) => !isSkippedByFlux(object)),
      ...this.#rendered.filter((object) => object.kind === kind && object.group === group),
    ];
  }
}
