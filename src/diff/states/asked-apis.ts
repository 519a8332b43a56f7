// A chart may render an object only if `.Capabilities` has the CRD of another release. The search for that CRD may pull
// every chart of the checkout, so a trial with all the APIs that the chart asks for first shows whether the answer matters.
import { groupOf, type ApiKind } from '../../chart/manifests.ts';
import { once } from '../../concurrency.ts';
import { labelOf } from '../../flux/references.ts';
import { digestOf, sameJson } from '../../json.ts';
import { apiVersionsOf } from '../../observe/collector.ts';
import type { OwnedObject } from '../../repo/changes/pruning.ts';
import type { Rendering } from '../../repo/changes/transition.ts';
import { isCustomResource } from '../../repo/objects.ts';
import { askedApisOf } from './chart-text.ts';
import type { Cluster } from './cluster.ts';
import { searchForShippers } from './shipper-search.ts';
import type { ConfiguredChart, SideLoader } from './sides.ts';

interface Request {
  /** Renders the release in a cluster that serves these APIs besides those of its states. */
  readonly render: (furtherApis: readonly ApiKind[]) => Promise<Rendering>;
  /** Tells whether an object matters even if OLD and NEW render it alike. */
  readonly isEndangered: (object: OwnedObject) => boolean;
}

interface Found extends Pick<Rendering, 'failure' | 'lacksApi'> {
  readonly apis: readonly ApiKind[];
}

/**
 * Tells whether the CRDs that serve `apis` settle what a chart asks. Several charts may ship CRDs of one API group, so
 * only the CRD of a kind tells in which versions that kind is served.
 */
const isSettledBy = (apis: readonly ApiKind[], asked: ApiKind): boolean =>
  apis.some((api) =>
    asked.kind ? api.kind === asked.kind && groupOf(api) === groupOf(asked) : api.apiVersion === asked.apiVersion,
  );

/** Identifies the objects that come, go, change or are endangered. */
function objectsInQuestion({ before, after = [] }: Rendering, { isEndangered }: Request): string[] {
  const idOf = (object: OwnedObject): string =>
    digestOf([labelOf(object), isCustomResource(object) && { ...object.body, metadata: null }]);
  const changed = new Set(before.map(idOf)).symmetricDifference(new Set(after.map(idOf)));
  return [...changed, ...[...before, ...after].filter(isEndangered).map(idOf)].sort();
}

export class AskedApis {
  readonly #loader: SideLoader;
  readonly #searches = new Map<string, Promise<Found>>();

  constructor(loader: SideLoader) {
    this.#loader = loader;
  }

  /** Renders a release with those of the APIs that its charts ask for which the cluster has, as far as that matters. */
  async resolve(charts: readonly ConfiguredChart[], cluster: Cluster, request: Request): Promise<Rendering> {
    const known = cluster.earlier.apis(cluster.later);
    const asked = charts.flatMap(askedApisOf).filter((api) => !isSettledBy(known, api));
    if (asked.length === 0) return request.render([]);
    const [without, trial] = await Promise.all([request.render([]), request.render(asked)]);
    const outcomeOf = (rendering: Rendering): unknown[] => [!rendering.failure, objectsInQuestion(rendering, request)];
    if (sameJson(outcomeOf(without), outcomeOf(trial))) return without;

    const key = digestOf([cluster.name, cluster.digest, apiVersionsOf(asked)]);
    const { apis, failure, lacksApi } = await once(this.#searches, key, () => this.#search(asked, cluster));
    const rendering = await request.render(apis);
    return { ...rendering, failure: rendering.failure ?? failure, lacksApi };
  }

  async #search(asked: readonly ApiKind[], cluster: Cluster): Promise<Found> {
    const apis: ApiKind[] = [];
    const missingGroups = (): string[] => asked.filter((api) => !isSettledBy(apis, api)).map(groupOf);
    const [problem] = await searchForShippers(cluster, this.#loader, missingGroups, (_release, crds) =>
      apis.push(...crds.flatMap(({ manifest }) => manifest.serves)),
    );
    const [group] = missingGroups();
    if (!group) return { apis };
    const failure = problem && `its objects depend on ${group}, which ${problem.subject} may ship: ${problem.message}`;
    return { apis, failure, lacksApi: true };
  }
}
