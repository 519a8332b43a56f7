// Tries each new or edited custom resource against the CRD that NEW deploys. checker.ts answers for a changed CRD.
import type { ChartObject } from '../chart/collect.ts';
import { once } from '../concurrency.ts';
import type { CrdSpec } from '../crd/types.ts';
import { InputError } from '../errors.ts';
import { findSetting, settingThatSkips } from '../flux/apply-settings.ts';
import { namespacedName } from '../flux/references.ts';
import { sameJson } from '../json.ts';
import { specOf } from '../observe/checkout/checkout-source.ts';
import { applierKindOf, metadataOf, ownerLabelOf, type RepoObject } from '../repo/objects.ts';
import type { ManifestProblem } from '../validate/manifest-problems.ts';
import type { Inventories } from './comparison.ts';
import { kindNameOf, type CustomResource, type ShippedCrd } from './inventory.ts';
import { misfitView, problemFinder, viewOf, whyUnchecked, type FindProblems } from './objects.ts';
import type { ObjectView } from './types.ts';

export interface Edit {
  readonly object: CustomResource;
  /** The object as OLD has it. For a new one, the objects of its kind that NEW has lost, since it may be one renamed. */
  readonly predecessors: readonly RepoObject[];
  /** OLD has no object of this kind, so nothing suggests that the cluster has the CRD. */
  readonly isFirstOfKind: boolean;
  /** One object of each kind that OLD has. */
  readonly oldKinds: readonly RepoObject[];
}

export type Fit =
  | { readonly kind: 'fits' | 'unknown-value' | 'no-crd' }
  | { readonly kind: 'misfit' | 'too-early'; readonly view: ObjectView };

/** Labels and annotations are no matter for a CRD, and a chart changes some with each of its versions. */
const isSameContent = (a: RepoObject, b: RepoObject): boolean =>
  sameJson({ ...a.body, metadata: null }, { ...b.body, metadata: null });

const isOnlyCreated = (object: RepoObject): boolean =>
  settingThatSkips(applierKindOf(ownerLabelOf(object)), metadataOf(object), {}) !== undefined;

/** Such a manifest may hold only a few fields of an object that something else has created. */
const isMergedIntoLive = (object: RepoObject): boolean =>
  findSetting(applierKindOf(ownerLabelOf(object)), metadataOf(object), 'ssa', 'Merge') !== undefined;

/** Returns the objects that are new or edited, and all objects of the kinds for which `hasLostCrd` holds. */
export function editsBetween(
  before: readonly RepoObject[],
  after: readonly CustomResource[],
  hasLostCrd: (object: RepoObject) => boolean,
): Edit[] {
  const earlierByKind = Map.groupBy(before, kindNameOf);
  const oldKinds = [...earlierByKind.values()].flatMap((objects) => objects.slice(0, 1));
  return [...Map.groupBy(after, kindNameOf)].flatMap(([kind, objects]) => {
    const earlier = Map.groupBy(earlierByKind.get(kind) ?? [], namespacedName);
    const names = new Set(objects.map(namespacedName));
    const lost = [...earlier].flatMap(([name, copies]) => (names.has(name) ? [] : copies));
    return objects.flatMap((object) => {
      const copies = earlier.get(namespacedName(object));
      const staysAsItIs = copies?.some((copy) => isSameContent(copy, object) || isOnlyCreated(object));
      if (staysAsItIs && !hasLostCrd(object)) return [];
      return { object, predecessors: copies ?? lost, isFirstOfKind: earlier.size === 0, oldKinds };
    });
  });
}

/** A fault stays the same fault when its object moves to another API version, unless the version is the fault. */
const faultOf = (problem: ManifestProblem): string =>
  JSON.stringify(problem.kind === 'unserved' ? problem : { ...problem, path: problem.path.replace(/^\w+/, '') });

interface ReadCrd {
  readonly name: string;
  readonly spec: CrdSpec;
  readonly problemsOf: FindProblems;
  /** The faults of each list of predecessors. All new objects of a kind share one list. */
  readonly oldFaults: WeakMap<readonly RepoObject[], ReadonlySet<string>>;
}

/** What the checker must know of a changed release. */
export interface ReleaseFacts {
  /** The label of the Kustomization that applies the HelmRelease and its objects at once, if there is one. */
  readonly appliedBy?: string;
  /** Some values were left out, so a rendered object may lack what it will have in the cluster. */
  readonly lacksValues: boolean;
}

export class EditChecker {
  readonly #cluster: Pick<Inventories, 'earlier' | 'later'>;
  readonly #changedReleases: ReadonlyMap<string, ReleaseFacts>;
  readonly #kubeVersion: string | undefined;
  readonly #crds = new Map<ChartObject, ReadCrd[]>();

  constructor(
    cluster: Pick<Inventories, 'earlier' | 'later'>,
    changedReleases: ReadonlyMap<string, ReleaseFacts>,
    kubeVersion: string | undefined,
  ) {
    this.#cluster = cluster;
    this.#changedReleases = changedReleases;
    this.#kubeVersion = kubeVersion;
  }

  /** Where several shippers have the CRD, the checkout does not tell whose copy is live. One copy that fits is enough. */
  fitOf(edit: Edit): Fit {
    let refusal: Fit | undefined;
    for (const shipped of this.#cluster.later.crdsOfKind(edit.object)) {
      const fit = this.#fitUnder(shipped.copy, edit);
      if (fit.kind === 'no-crd') continue;
      const tooEarly = fit.kind === 'misfit' ? undefined : this.#tooEarlyFor(shipped, edit);
      if (fit.kind !== 'misfit' && !tooEarly) return fit;
      refusal = tooEarly ?? refusal ?? fit;
    }
    return refusal ?? { kind: 'no-crd' };
  }

  #fitUnder(copy: ChartObject, { object, predecessors }: Edit): Fit {
    const [crd] = once(this.#crds, copy, () => this.#read(copy));
    if (!crd) return { kind: 'no-crd' };
    const problems = crd.problemsOf(object);
    if (problems.length === 0) return { kind: 'fits' };
    const oldFaults = crd.oldFaults.get(predecessors) ?? new Set(predecessors.flatMap(crd.problemsOf).map(faultOf));
    crd.oldFaults.set(predecessors, oldFaults);
    const faults = problems.filter((problem) => !oldFaults.has(faultOf(problem)));
    const lacksValues = this.#changedReleases.get(object.release ?? '')?.lacksValues;
    const mayPassInCluster = (fault: ManifestProblem): boolean =>
      'rule' in fault && (lacksValues === true || (fault.rule === 'required' && isMergedIntoLive(object)));
    const certain = faults.filter((fault) => !whyUnchecked(fault, object) && !mayPassInCluster(fault));
    if (certain.length > 0) return { kind: 'misfit', view: misfitView(object, crd.name, crd.spec, certain) };
    return { kind: faults.length > 0 ? 'unknown-value' : 'fits' };
  }

  /**
   * kustomize-controller dry-runs all that it applies before it writes any of it (fluxcd/pkg: ssa/manager_apply.go). An
   * object that fails under the CRD of OLD therefore keeps back the HelmRelease that would bring the CRD of NEW.
   */
  #tooEarlyFor({ copy, release = '' }: ShippedCrd, edit: Edit): Fit | undefined {
    const applier = ownerLabelOf(edit.object);
    if (this.#changedReleases.get(release)?.appliedBy !== applier) return undefined;
    const live = this.#cluster.earlier.copyOf(copy.manifest.name);
    const before = live && this.#fitUnder(live, edit);
    if (before ? before.kind !== 'misfit' : this.#wasInstalledOtherwise(release, edit)) return undefined;
    const message =
      `it needs the CRD that HelmRelease ${release} ${live ? 'upgrades' : 'brings'}, so the dry run fails and Flux never ` +
      `applies that release. Move the object to a Kustomization whose dependsOn names ${applier}`;
    return { kind: 'too-early', view: viewOf(edit.object, specOf(copy), message) };
  }

  /** If OLD has objects of a CRD that the release only now brings, something else has installed that release's CRDs. */
  #wasInstalledOtherwise(release: string, { oldKinds }: Edit): boolean {
    const { earlier, later } = this.#cluster;
    return oldKinds
      .flatMap((object) => later.crdsOfKind(object))
      .some((crd) => crd.release === release && !earlier.copyOf(crd.copy.manifest.name));
  }

  /** Returns nothing for a malformed CRD, which the comparison of its shipper reports if it is new. */
  #read(copy: ChartObject): ReadCrd[] {
    try {
      const spec = specOf(copy);
      const problemsOf = problemFinder([undefined, spec], [], this.#kubeVersion);
      return [{ name: copy.manifest.name, spec, problemsOf, oldFaults: new WeakMap() }];
    } catch (error) {
      if (error instanceof InputError) return [];
      throw error;
    }
  }
}
