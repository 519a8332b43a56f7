// Chooses the releases whose charts may render an object that is deleted, or a Flux object that leads to further ones.
import { apisServedBy, type ApiKind } from '../../chart/manifests.ts';
import { helmNamesOf } from '../../flux/release.ts';
import type { Checkout } from '../checkout.ts';
import { FLUX_GROUPS, isCrd, isSkippedByFlux } from '../objects.ts';
import type { ReleaseInputs, RepoRelease } from '../releases/releases.ts';
import type { Changes } from './changes.ts';
import type { Pruning } from './pruning.ts';

export interface ReleaseToFollow {
  readonly key: string;
  readonly before?: ReleaseInputs;
  readonly after?: ReleaseInputs;
  /** The APIs of the CRDs that Kustomizations apply. */
  readonly apis: Readonly<Record<'before' | 'after', readonly ApiKind[]>>;
  /** The release's objects matter even if OLD and NEW render the same ones. */
  readonly needsAllObjects: boolean;
}

/** An annotation of Flux starts with its API group too, so a search is for the group and `/v`. */
export const FLUX_API_VERSIONS = [...new Set(Object.values(FLUX_GROUPS))].map((group) => `${group}/v`);

const apisOf = ({ objectIndex }: Checkout): ApiKind[] =>
  objectIndex.all().flatMap((object) => (isCrd(object) && !isSkippedByFlux(object) ? apisServedBy(object.spec) : []));

/** The files of a chart in the repo are at hand. No other chart is pulled to see whether it renders Flux objects. */
function hasFluxObjectsInRepo({ chart }: ReleaseInputs): boolean {
  if (!('local' in chart) || !(chart.local.content instanceof Map)) return false;
  return chart.local.content.entries().some(([path, { read }]) => {
    const text = path.includes('templates/') ? read().toString() : '';
    return FLUX_API_VERSIONS.some((start) => text.includes(start));
  });
}

export function releasesToFollow(
  { releases, unchanged, deletedObjects }: Pick<Changes, 'releases' | 'unchanged' | 'deletedObjects'>,
  checkouts: Readonly<Record<'before' | 'after', Checkout>>,
  pruning: Pruning,
): ReleaseToFollow[] {
  const apis = { before: apisOf(checkouts.before), after: apisOf(checkouts.after) };
  const losesNamespace = (inputs: ReleaseInputs | undefined): boolean =>
    inputs !== undefined &&
    !inputs.release.spec.kubeConfig &&
    pruning.deletesNamespace(helmNamesOf(inputs.release).helmNamespace);
  // An object that seems to be removed may have moved into a chart.
  const seeksSuccessors = deletedObjects.some(({ isRemoved }) => isRemoved);
  const ofChanged = releases.flatMap(({ key, before, after, prunedWith }) => {
    if (before && 'subject' in before) return [];
    if (after && 'subject' in after) return [];
    const needsAllObjects =
      prunedWith !== undefined || losesNamespace(before) || (seeksSuccessors && after !== undefined);
    return { key, before, after, apis, needsAllObjects };
  });
  const ofUnchanged = ([key, { inputs }]: [string, RepoRelease]): ReleaseToFollow[] => {
    if ('subject' in inputs || !(losesNamespace(inputs) || hasFluxObjectsInRepo(inputs))) return [];
    return [{ key, before: inputs, after: inputs, apis, needsAllObjects: losesNamespace(inputs) }];
  };
  return [...ofChanged, ...[...unchanged].flatMap(ofUnchanged)];
}
