// Answers two questions for one new or edited object: does it fit a CRD of NEW, and can Flux apply it, given that the
// CRD may arrive with the same commit?
import type { ChartObject } from '../../chart/collect.ts';
import { once } from '../../concurrency.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { InputError } from '../../errors.ts';
import { labelOf } from '../../flux/references.ts';
import { specOf } from '../../observe/checkout/checkout-source.ts';
import { isRendered } from '../../repo/changes/pruning.ts';
import { OPERATOR_GROUP, ownerLabelOf, type RepoObject } from '../../repo/objects.ts';
import type { ManifestProblem } from '../../validate/manifest-problems.ts';
import type { Cluster, LoadedRelease } from '../states/cluster.ts';
import type { ShippedCrd } from '../states/state.ts';
import type { ObjectView } from '../types.ts';
import { inScopeOf, misfitView, problemFinder, viewOf, whyUnchecked, type FindProblems } from './misfits.ts';

export interface Edit {
  readonly object: RepoObject;
  /** The object as OLD has it. For a new one, the objects of its kind that NEW has lost, since it may be one renamed. */
  readonly predecessors: readonly RepoObject[];
}

export type Fit =
  | { readonly kind: 'no-crd' }
  | {
      readonly kind: 'fits' | 'unknown-value' | 'misfit' | 'too-early';
      readonly crd: string;
      readonly view?: ObjectView;
    };

interface ParsedCrd {
  readonly spec: CrdSpec;
  readonly problemsOf: FindProblems;
  /** The faults of each list of predecessors. All new objects of a kind share one list. */
  readonly oldFaults: Map<readonly RepoObject[], ReadonlySet<string>>;
}

/** A fault stays the same fault when its object moves to another API version, unless the version is the fault. */
const faultOf = (problem: ManifestProblem): string =>
  JSON.stringify(problem.kind === 'unserved' ? problem : { ...problem, path: problem.path.replace(/^\w+/, '') });

export class EditFitter {
  readonly #cluster: Cluster;
  readonly #changed: ReadonlyMap<string, LoadedRelease>;
  readonly #kubeVersion: string | undefined;
  readonly #crds = new Map<ChartObject, ParsedCrd | 'malformed'>();

  constructor(cluster: Cluster, kubeVersion: string | undefined) {
    this.#cluster = cluster;
    this.#changed = new Map(cluster.changed.map((release) => [labelOf(release.object), release]));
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
    const parsed = once(this.#crds, copy, () => this.#parse(copy));
    if (parsed === 'malformed') return { kind: 'no-crd' };
    const { spec, problemsOf, oldFaults } = parsed;
    const isOldFault = (problem: ManifestProblem): boolean =>
      once(oldFaults, predecessors, () => new Set(predecessors.flatMap(problemsOf).map(faultOf))).has(faultOf(problem));
    const faults = problemsOf(object).filter((problem) => !isOldFault(problem));
    const certain = faults.filter((fault) => !whyUnchecked(fault, object));
    const crd = copy.manifest.name;
    if (certain.length > 0) return { kind: 'misfit', crd, view: misfitView(inScopeOf(spec, object), crd, certain) };
    return { kind: faults.length > 0 ? 'unknown-value' : 'fits', crd };
  }

  /**
   * kustomize-controller dry-runs all that it applies before it writes any of it (fluxcd/pkg: ssa/manager_apply.go). An
   * object that fails under the CRD of OLD therefore keeps back the HelmRelease that would bring the CRD of NEW.
   */
  #tooEarlyFor({ copy, release = '' }: ShippedCrd, edit: Edit): Fit | undefined {
    if (!this.#isAppliedAtOnce(release, edit.object)) return undefined;
    const crd = copy.manifest.name;
    const live = this.#cluster.earlier.copyOf(crd);
    if (live ? this.#fitUnder(live, edit).kind !== 'misfit' : this.#wasInstalledOtherwise(release)) return undefined;
    const message =
      `it needs the CRD that ${release} ${live ? 'upgrades' : 'brings'}, so the dry run fails and Flux never applies ` +
      `that release. Move the object to a Kustomization whose dependsOn names ${ownerLabelOf(edit.object)}`;
    return { kind: 'too-early', crd, view: viewOf(inScopeOf(specOf(copy), edit.object), message) };
  }

  #isAppliedAtOnce(label: string, object: RepoObject): boolean {
    const release = this.#changed.get(label);
    const applier = ownerLabelOf(object);
    if (!release || isRendered(object) || ownerLabelOf(release.object) !== applier) return false;
    const resourceSets = this.#cluster.later.objectsOf({ group: OPERATOR_GROUP, kind: 'ResourceSet' });
    const hasSteps = resourceSets.some((set) => set.spec.steps && labelOf(set) === applier);
    // If OLD cannot be rendered, the release may have had its templated CRDs all along.
    return !hasSteps && !release.before?.renderFailure;
  }

  /** If OLD has objects of a CRD that the release only now brings, something else has installed that release's CRDs. */
  #wasInstalledOtherwise(release: string): boolean {
    const { earlier, later } = this.#cluster;
    const isBrought = (crd: ShippedCrd): boolean => crd.release === release && !earlier.copyOf(crd.copy.manifest.name);
    return earlier.customResources.some((object) => later.crdsOfKind(object).some(isBrought));
  }

  /** The comparison of its shipper reports a malformed CRD, if that is new. */
  #parse(copy: ChartObject): ParsedCrd | 'malformed' {
    try {
      const spec = specOf(copy);
      return { spec, problemsOf: problemFinder([undefined, spec], [], this.#kubeVersion), oldFaults: new Map() };
    } catch (error) {
      if (error instanceof InputError) return 'malformed';
      throw error;
    }
  }
}
