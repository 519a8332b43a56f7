// Builds the two states of each cluster. A release with `spec.kubeConfig` deploys to another cluster than Flux's own.
import type { ChartObject } from '../../chart/collect.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import { mapConcurrently, once } from '../../concurrency.ts';
import { InputError } from '../../errors.ts';
import { labelOf } from '../../flux/references.ts';
import type { GroupKind } from '../../inventory/inventory.ts';
import { asObject, asString, digestOf, sameJson, type Json } from '../../json.ts';
import type { ChangedRelease, Changes } from '../../repo/changes/changes.ts';
import { isRendered } from '../../repo/changes/pruning.ts';
import type { Renderings } from '../../repo/changes/transition.ts';
import type { Checkout } from '../../repo/checkout.ts';
import { isCrd, isSkippedByFlux, type RepoObject } from '../../repo/objects.ts';
import { faultKeyOf, readProblemOf, type ReadProblem } from '../../repo/problems.ts';
import type { ReleaseInputs, RepoRelease } from '../../repo/releases/releases.ts';
import { comparesTemplates, mixedPairsOf, type ReleaseChange } from './release-change.ts';
import { crdsOf, withTemplates, type Side, type SideLoader } from './sides.ts';
import { copyOfManifest, State, type ShippedCrd } from './state.ts';

export const FLUX_CLUSTER = '';

/** A changed release with its charts. If a chart could not be loaded, `problem` says why, and neither side is set. */
export interface LoadedRelease extends ReleaseChange, Pick<ChangedRelease, 'object'> {
  readonly problem?: ReadProblem;
}

export interface States {
  readonly earlier: State;
  readonly later: State;
}

export interface Cluster extends States {
  readonly name: string;
  /** This digest changes whenever more of the cluster's releases or CRDs has been read. */
  readonly digest: string;
  readonly changed: readonly LoadedRelease[];
  /** The states have neither the CRDs nor the objects of these releases until a question calls for them. */
  readonly unchanged: readonly RepoRelease[];
}

type BothSides<T> = Readonly<Record<'before' | 'after', T>>;

/** Names the cluster that a release deploys to after the Secret or ConfigMap that leads to it. */
export function clusterOf(namespace: string, kubeConfig: unknown): string {
  if (!kubeConfig) return FLUX_CLUSTER;
  const { secretRef, configMapRef } = asObject(kubeConfig as Json);
  return `${namespace || 'default'}/${asString(asObject(secretRef ?? configMapRef).name)}`;
}

/** Tells whether OLD ships the CRD of a kind, and NEW is known not to. */
export function hasLostCrd(kind: GroupKind, { earlier, later, changed }: Cluster): boolean {
  if (later.crdsOfKind(kind).length > 0) return false;
  const mayBeUnrendered = ({ copy, release }: ShippedCrd): boolean =>
    copy.templated && changed.some((change) => labelOf(change.object) === release && !comparesTemplates(change));
  const oldCopies = earlier.crdsOfKind(kind);
  return oldCopies.length > 0 && !oldCopies.some(mayBeUnrendered);
}

const appliedIn = ({ objectIndex }: Checkout): RepoObject[] =>
  objectIndex.all().filter((object) => !isRendered(object) && !isSkippedByFlux(object));

/** OLD's CRDs are derived from NEW's, so that a Kustomization which NEW cannot build does not seem to lose its CRDs. */
function appliedCrds(applied: readonly RepoObject[], { kustomizations }: Changes): BothSides<ChartObject[]> {
  const changed = kustomizations.flatMap(({ crds }) => crds);
  const changedNames = new Set(changed.map(({ name }) => name));
  const after = applied.filter(isCrd);
  const unchanged = after.filter(({ name }) => !changedNames.has(name));
  const before = [...unchanged, ...changed.flatMap((crd) => crd.before ?? [])];
  return { before: before.map(copyOfManifest), after: after.map(copyOfManifest) };
}

const isReadProblem = (side: object | undefined): side is ReadProblem => side !== undefined && 'subject' in side;
const apisOf = (crds: readonly ChartObject[]): ApiKind[] => crds.flatMap(({ manifest }) => manifest.serves);

/** Returns the problem of a release that has failed in OLD or in NEW. A pull request may well repair a fault of OLD. */
function problemOf(before: object | undefined, after: object | undefined): ReadProblem | undefined {
  if (!isReadProblem(after))
    return isReadProblem(before) ? { ...before, message: `in OLD: ${before.message}`, isError: false } : undefined;
  const isOldFault = isReadProblem(before) && faultKeyOf(before) === faultKeyOf(after) && !after.isNeverOldFault;
  return isOldFault ? { ...after, isError: false } : after;
}

/** Returns what must be pulled for a release. For a chart in the repo, that is its dependencies. */
const pullsOf = ({ chart }: ReleaseInputs): unknown => ('local' in chart ? chart.local.remoteDependencies : chart);

async function loadRelease(
  { object, before, after, prunedWith }: ChangedRelease,
  apis: BothSides<readonly ApiKind[]>,
  loader: SideLoader,
): Promise<LoadedRelease> {
  if (isReadProblem(before) || isReadProblem(after)) return { object, problem: problemOf(before, after) };
  const loadOld = async (side: ReleaseInputs): Promise<Side> => {
    const chart = await loader.fetch(side);
    return loader.collect(prunedWith ? withTemplates(chart) : chart, apis.before);
  };
  const deployed = before && loadOld(before);
  const loadNew = async (side: ReleaseInputs): Promise<Side> =>
    loader.collect(await loader.fetch(side), apis.after, deployed);
  const pullsOtherChart = before && after && !sameJson(pullsOf(before), pullsOf(after));
  // The same error in OLD is no excuse if the commit names another chart, or if it is this machine that has failed.
  const asProblem = (error: unknown): ReadProblem => ({
    ...readProblemOf(labelOf(object), error),
    isNeverOldFault: pullsOtherChart === true || !(error instanceof InputError),
  });
  const [earlier, later] = await Promise.all([deployed?.catch(asProblem), after && loadNew(after).catch(asProblem)]);
  if (isReadProblem(earlier) || isReadProblem(later)) return { object, problem: problemOf(earlier, later) };
  const middleStates = await mapConcurrently(mixedPairsOf(earlier, later), (pair) =>
    loader.collect(pair, apis.after, deployed),
  );
  return { object, prunedWith, before: earlier, after: later, middleStates };
}

/** Builds the states anew each time that more has been read. The charts of a changed release are loaded only once. */
export class ClusterLoader {
  readonly #loader: SideLoader;
  readonly #releases = new Map<string, Promise<LoadedRelease>>();

  constructor(loader: SideLoader) {
    this.#loader = loader;
  }

  /** Returns Flux's own cluster, and each other one that has a changed release. */
  load(changes: Changes, renderings: Renderings): Promise<Cluster[]> {
    const names = changes.releases.map(({ object }) => clusterOf(object.namespace, object.spec.kubeConfig));
    return mapConcurrently([...new Set([FLUX_CLUSTER, ...names])], (name) => this.#load(name, changes, renderings));
  }

  async #load(name: string, changes: Changes, renderings: Renderings): Promise<Cluster> {
    const isHere = ({ object }: Pick<RepoRelease, 'object'>): boolean =>
      clusterOf(object.namespace, object.spec.kubeConfig) === name;
    // Kustomizations apply nothing to the cluster of a release with `spec.kubeConfig`.
    const applied = (side: 'before' | 'after'): RepoObject[] => (name === FLUX_CLUSTER ? appliedIn(changes[side]) : []);
    const crds = name === FLUX_CLUSTER ? appliedCrds(applied('after'), changes) : { before: [], after: [] };
    const apis = { before: apisOf(crds.before), after: apisOf(crds.after) };
    const apisDigest = digestOf(apis);
    const changed = await this.#loader.mapReleases(changes.releases.filter(isHere), (release) =>
      once(this.#releases, release.digest + apisDigest, () => loadRelease(release, apis, this.#loader)),
    );
    const unchanged = changes.unchanged.filter((release) => isHere(release) && !isSkippedByFlux(release.object));

    const stateOf = (side: 'before' | 'after'): State => {
      const rendered = [...changed, ...unchanged].flatMap(
        ({ object }) => renderings.get(labelOf(object))?.[side] ?? [],
      );
      const state = new State([...applied(side), ...rendered]);
      for (const release of changed) state.addCrds(crdsOf(release[side]).values(), labelOf(release.object));
      return state.addCrds(crds[side]);
    };
    const digest = digestOf([apisDigest, [...changes.releases, ...unchanged].map((release) => release.digest)]);
    return { name, digest, changed, unchanged, earlier: stateOf('before'), later: stateOf('after') };
  }
}
