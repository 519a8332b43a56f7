// Checks the objects of NEW against each distinct change or deletion of a CRD, once, however many releases make it.
import { once } from '../../concurrency.ts';
import type { Comparison } from '../../crd/compare.ts';
import { mayInvalidate } from '../../crd/diff.ts';
import { helmReleaseOf } from '../../crd/marks.ts';
import type { CrdSpec } from '../../crd/types.ts';
import type { GroupKind } from '../../inventory/inventory.ts';
import { asObject, asString, sha256, type JsonObject } from '../../json.ts';
import { keyOf } from '../../kube/objects.ts';
import type { LossQuery } from '../../observe/fact-source.ts';
import type { ObjectLosses } from '../../plan/facts.ts';
import type { CrdPair } from '../../plan/form/crd-pair.ts';
import { metadataOf, ownerLabelOf, type RepoObject } from '../../repo/objects.ts';
import { listOf } from '../../report/wording.ts';
import { kindOf, type State } from '../states/state.ts';
import type { ObjectView } from '../types.ts';
import { inScopeOf, misfitView, problemFinder, viewOf, whyUnchecked } from './misfits.ts';

/** What one change of a CRD, or its deletion, does to the objects of its kind. */
export interface ObjectCheck {
  readonly crd: string;
  readonly kind: GroupKind;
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
const keyFor = (...parts: unknown[]): string => sha256(JSON.stringify(parts));

export class CrdChecks {
  readonly #later: State;
  readonly #installedAnew: ReadonlySet<string>;
  readonly #kubeVersion: string | undefined;
  readonly #checks = new Map<string, ObjectCheck>();
  readonly #stored = new Map<string, { objects: JsonObject[]; hasHelmMarks: boolean }>();
  readonly #losses = new Map<string, ObjectLosses>();

  /** `installedAnew` has the labels of the releases that Helm installs, so that their objects are yet to be created. */
  constructor(later: State, installedAnew: ReadonlySet<string> = new Set(), kubeVersion?: string) {
    this.#later = later;
    this.#installedAnew = installedAnew;
    this.#kubeVersion = kubeVersion;
  }

  /** Returns no check for a CRD that stays as it is. */
  ofChange({ copy: { name: crd, spec }, live, diffToChart }: CrdPair): ObjectCheck[] {
    if (live && diffToChart.same) return [];
    const check = once(this.#checks, keyFor(crd, live?.spec, spec), () => {
      const problemsOf = problemFinder([live?.spec, spec], diffToChart.inspections, this.#kubeVersion);
      const candidates = this.#objectsOf(spec);
      const objects: ObjectView[] = [];
      const unchecked = new Map<string, string[]>();
      for (const object of candidates) {
        const causes = problemsOf(object).filter((problem) => {
          const note = whyUnchecked(problem, object);
          if (note !== undefined) once(unchecked, note, () => []).push(keyOf(object));
          return note === undefined;
        });
        if (causes.length > 0) objects.push(misfitView(object, crd, causes));
      }
      const notes = [...unchecked].map(([note, names]) => `${spec.names.kind} ${listOf(names, 3)}: ${note}`);
      const putsObjectsAtRisk = removesOrTightens(diffToChart);
      return { crd, kind: kindOf(spec), putsObjectsAtRisk, checked: candidates.length, objects, notes };
    });
    return [check];
  }

  /**
   * A release that is installed anew creates its objects after the deletion, provided that NEW ships the CRD again. Flux
   * prunes a CRD by its name, so the spec may be malformed.
   */
  ofDeletion(crd: string, spec: JsonObject): ObjectCheck {
    return once(this.#checks, crd, () => {
      const kind = { group: asString(spec.group), kind: asString(asObject(spec.names).kind) };
      const isShippedAgain = this.#later.copyOf(crd) !== undefined;
      const objects = this.#later
        .objectsOf(kind)
        .map((object) => inScopeOf(spec, object))
        .filter((object) => !(isShippedAgain && this.#installedAnew.has(ownerLabelOf(object))))
        .map((object): ObjectView => ({ ...viewOf(object, 'it would be deleted with its CRD'), deleted: true }));
      return { crd, kind, putsObjectsAtRisk: true, checked: objects.length, objects, notes: [] };
    });
  }

  /**
   * The objects that a plan takes for the stored ones. Those of a release that ships the CRD are left out, because the
   * sidecar does not hold a release for what its own upgrade is yet to write.
   */
  stored(spec: CrdSpec): { objects: JsonObject[]; hasHelmMarks: boolean } {
    return once(this.#stored, crdNameOf(spec), () => {
      const shippers = new Set(this.#later.copiesOf(crdNameOf(spec)).map(({ release }) => release));
      const objects = this.#objectsOf(spec).filter(
        (object) => !shippers.has(ownerLabelOf(object)) && !this.#installedAnew.has(ownerLabelOf(object)),
      );
      return {
        objects: objects.map((object) => {
          const { namespace, body } = object;
          return { ...body, metadata: { ...metadataOf(object), namespace } };
        }),
        hasHelmMarks: objects.some((object) => helmReleaseOf(metadataOf(object))),
      };
    });
  }

  /** Shares a count of lost values between the plans that ask for the same one. */
  sharedLosses({ live, comparison }: LossQuery, count: () => ObjectLosses): ObjectLosses {
    // A plan exempts the objects that Helm has marked as its release's own, so the counts could differ.
    if (this.stored(live).hasHelmMarks) return count();
    return once(this.#losses, keyFor(crdNameOf(live), comparison.inspections), count);
  }

  #objectsOf(spec: CrdSpec): RepoObject[] {
    return this.#later.objectsOf(kindOf(spec)).map((object) => inScopeOf(spec, object));
  }
}
