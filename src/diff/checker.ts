// Checks the objects of NEW against each distinct change of a CRD, once, however many releases make that change.
import type { Comparison } from '../crd/compare.ts';
import { mayInvalidate } from '../crd/diff.ts';
import { helmReleaseOf } from '../crd/marks.ts';
import type { CrdSpec, Marks } from '../crd/types.ts';
import { sha256, type JsonObject } from '../json.ts';
import type { LossQuery } from '../observe/fact-source.ts';
import type { CrdPair } from '../plan/form/crd-pair.ts';
import type { ObjectLosses } from '../plan/facts.ts';
import type { GroupKind, Inventory } from './inventory.ts';
import { affectedObjects, asStored, deletedObject } from './objects.ts';
import type { ObjectView } from './types.ts';

/** What one change of a CRD, or its deletion, does to the objects of its kind. */
export interface ObjectCheck extends GroupKind {
  readonly crd: string;
  /** The change could affect an object that was valid, so the objects that charts render must be checked too. */
  readonly putsObjectsAtRisk: boolean;
  readonly checked: number;
  readonly objects: readonly ObjectView[];
  /** What could not be checked. */
  readonly notes: readonly string[];
}

/** The API server itself checks a new default against the schema, and no object is in a version that is new. */
const removesOrTightens = ({ narrows, changes }: Comparison): boolean =>
  narrows ||
  mayInvalidate(changes.filter(({ kind, path }) => kind !== 'default' && (kind !== 'added' || path.length > 0)));

const crdNameOf = ({ names, group }: CrdSpec): string => `${names.plural}.${group}`;

function cached<T>(cache: Map<string, T>, key: unknown, compute: () => T): T {
  const digest = sha256(JSON.stringify(key));
  const result = cache.get(digest) ?? compute();
  cache.set(digest, result);
  return result;
}

export class ObjectChecker {
  readonly #inventory: Inventory;
  readonly #kubeVersion: string | undefined;
  readonly #checks = new Map<string, ObjectCheck>();
  readonly #stored = new Map<string, { objects: JsonObject[]; hasHelmMarks: boolean }>();
  readonly #losses = new Map<string, Promise<ObjectLosses>>();

  /** The inventory is NEW's, and must get no further objects while the checker is in use. */
  constructor(inventory: Inventory, kubeVersion?: string) {
    this.#kubeVersion = kubeVersion;
    this.#inventory = inventory;
  }

  /** The kinds whose objects are at risk from the changes that have been checked so far. */
  kindsAtRisk(): GroupKind[] {
    const checks = [...this.#checks.values()].filter(({ putsObjectsAtRisk }) => putsObjectsAtRisk);
    return [...new Map(checks.map(({ group, kind }) => [`${group}/${kind}`, { group, kind }])).values()];
  }

  /** Returns no check for a CRD that stays as it is. */
  checkChange(pair: CrdPair): ObjectCheck | undefined {
    const { name: crd, spec } = pair.copy;
    if (pair.live && pair.diffToChart.same) return undefined;
    return cached(this.#checks, [crd, pair.live?.spec, spec], () => {
      const candidates = this.#inventory.objectsOf(spec);
      return {
        crd,
        group: spec.group,
        kind: spec.names.kind,
        putsObjectsAtRisk: removesOrTightens(pair.diffToChart),
        checked: candidates.length,
        ...affectedObjects(pair, candidates, this.#kubeVersion),
      };
    });
  }

  /** A release that is installed anew creates its objects after the deletion, provided that NEW ships the CRD again. */
  checkDeletion(crd: string, spec: CrdSpec): ObjectCheck {
    return cached(this.#checks, crd, () => {
      const isShippedAgain = this.#inventory.copyOf(crd) !== undefined;
      const objects = this.#inventory
        .objectsOf(spec)
        .filter(({ isInstalledAnew }) => !(isInstalledAnew && isShippedAgain))
        .map((object) => deletedObject(object, spec));
      const { group, names } = spec;
      return { crd, group, kind: names.kind, putsObjectsAtRisk: true, checked: objects.length, objects, notes: [] };
    });
  }

  /**
   * The objects that a plan takes for the stored ones. Those of a release that ships the CRD are left out, because the
   * sidecar does not hold a release for what its own upgrade is yet to write.
   */
  storedObjects(spec: CrdSpec): JsonObject[] {
    return this.#storedOf(spec).objects;
  }

  /** Shares a count of lost values between the plans that ask for the same one. */
  sharedLosses({ live, comparison }: LossQuery, count: () => Promise<ObjectLosses>): Promise<ObjectLosses> {
    // A plan exempts the objects that Helm has marked as its release's own, so the counts could differ.
    if (this.#storedOf(live).hasHelmMarks) return count();
    return cached(this.#losses, [crdNameOf(live), comparison.inspections], count);
  }

  #storedOf(spec: CrdSpec): { objects: JsonObject[]; hasHelmMarks: boolean } {
    const crd = crdNameOf(spec);
    return cached(this.#stored, crd, () => {
      const objects = this.#inventory
        .objectsOf(spec)
        .filter(({ release, isInstalledAnew }) => !isInstalledAnew && !this.#inventory.isShippedBy(crd, release ?? ''))
        .map((object) => asStored(object, spec));
      return { objects, hasHelmMarks: objects.some(({ metadata }) => helmReleaseOf(metadata as Marks)) };
    });
  }
}
