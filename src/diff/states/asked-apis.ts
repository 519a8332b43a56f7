// A chart may render an object only if `.Capabilities` has the CRD of another release. The search for that CRD may pull
// every chart of the checkout, so a trial with all the APIs that the chart asks for first shows whether the answer matters.
import { groupOf, type ApiKind } from '../../chart/manifests.ts';
import { once } from '../../concurrency.ts';
import { labelOf } from '../../flux/references.ts';
import { digestOf, sameJson } from '../../json.ts';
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

interface Found {
  readonly apis: readonly ApiKind[];
  readonly failure?: string;
}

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
    const knownGroups = new Set(cluster.earlier.apis(cluster.later).map(groupOf));
    const asked = charts.flatMap(askedApisOf).filter((api) => !knownGroups.has(groupOf(api)));
    if (asked.length === 0) return request.render([]);
    const [without, trial] = await Promise.all([request.render([]), request.render(asked)]);
    const outcomeOf = (rendering: Rendering): unknown[] => [!rendering.failure, objectsInQuestion(rendering, request)];
    if (sameJson(outcomeOf(without), outcomeOf(trial))) return without;

    const groups = [...new Set(asked.map(groupOf))].sort();
    const found = await once(this.#searches, [cluster.name, ...groups].join(), () => this.#search(groups, cluster));
    const rendering = await request.render(found.apis);
    return { ...rendering, failure: rendering.failure ?? found.failure };
  }

  async #search(groups: readonly string[], cluster: Cluster): Promise<Found> {
    const apis: ApiKind[] = [];
    const missingGroups = (): string[] => groups.filter((group) => !apis.some((api) => groupOf(api) === group));
    const [problem] = await searchForShippers(cluster, this.#loader, missingGroups, (_release, crds) =>
      apis.push(...crds.flatMap(({ manifest }) => manifest.serves)),
    );
    const [group] = missingGroups();
    if (!problem || !group) return { apis };
    return { apis, failure: `its objects depend on ${group}, which ${problem.subject} may ship: ${problem.message}` };
  }
}
