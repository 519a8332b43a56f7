// Loads a release's chart in OLD or in NEW, and collects its CRDs.
import { LRUCache } from 'lru-cache';
import { reuseValues } from '../../chart/coalesce.ts';
import type { ChartObject } from '../../chart/collect.ts';
import { parseExclusion } from '../../chart/exclusion.ts';
import type { ApiKind } from '../../chart/manifests.ts';
import type { Programs, RenderInput } from '../../chart/render/render.ts';
import { withoutDescriptions } from '../../crd/descriptions.ts';
import type { CrdSpec } from '../../crd/types.ts';
import { readConfig, type ReleaseConfig } from '../../flux/annotations.ts';
import { plainIdentity } from '../../flux/release.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { digestOf, type JsonObject } from '../../json.ts';
import { assumedCapabilities, Collector } from '../../observe/collector.ts';
import type { AssumedCluster, CollectedCrds, ReleaseChart } from '../../observe/collector.ts';
import type { ChartSource } from '../../repo/releases/chart-source.ts';
import { ChartFetcher } from '../../repo/releases/chart-fetcher.ts';
import type { ReleaseInputs } from '../../repo/releases/releases.ts';
import { mapConcurrently } from '../../concurrency.ts';
import { labelOf } from '../../flux/references.ts';
import type { RepoObject } from '../../repo/objects.ts';

/** A release with its chart, in OLD or in NEW. */
export interface ConfiguredChart extends ReleaseChart {
  readonly config: ReleaseConfig;
  /** Why some of the release's values are not known. */
  readonly unknownValues?: readonly string[];
  /** If this digest differs between OLD and NEW, those values may have changed. */
  readonly unknownValuesDigest?: string;
  /** What Helm renders in place of `values` under `upgrade.preserveValues`. */
  readonly preserved?: Partial<RenderInput>;
}

/** A release in OLD or in NEW, with its CRDs. */
export interface Side extends ConfiguredChart, CollectedCrds {}

export interface RenderOptions extends Programs, AssumedCluster {
  readonly onProgress?: (label: string, done: number, total: number) => void;
}

export const chartKeyOf = (source: ChartSource): string => ('local' in source ? source.local.digest : digestOf(source));

/** Helm applies templated CRDs, and deletes them on an uninstall, even if `crds.templates` tells the sidecar to ignore them. */
export const withTemplates = (chart: ConfiguredChart): ConfiguredChart =>
  chart.config.templates === 'ignore' ? { ...chart, config: { ...chart.config, templates: 'check' } } : chart;

/** Only the sidecar leaves an excluded CRD out, so `crds.exclude` has no effect without `crds.policy`. */
function configOf(release: HelmRelease): ReleaseConfig {
  const config = readConfig(release);
  return config.policy ? config : { ...config, exclusion: parseExclusion('') };
}

/** Without `crds.policy`, only helm-controller writes crds/, and `Skip` tells it not to. */
function skipsCrdsFolder({ config, release }: ConfiguredChart, ...actions: ('install' | 'upgrade')[]): boolean {
  return config.policy === undefined && actions.every((action) => release.spec[action]?.crds === 'Skip');
}

/** From helm-controller v1.6.5, native `Create` leaves an existing CRD alone. */
const onlyCreatesCrds = ({ config, release, createKeepsCrds }: ConfiguredChart): boolean =>
  createKeepsCrds === true && config.policy === undefined && release.spec.upgrade?.crds !== 'CreateReplace';

/** Fetches charts and collects their CRDs. Releases that share a chart or a CRD also share its parsed form. */
export class SideLoader extends Collector {
  readonly options: RenderOptions;
  readonly #fetcher = new ChartFetcher();
  readonly #specs = new LRUCache<string, JsonObject>({ max: 256 });

  constructor(options: RenderOptions) {
    super(options);
    this.options = options;
  }

  /** Works on a few releases at a time, and reports the progress. */
  mapReleases<T extends { object: RepoObject }, R>(
    releases: readonly T[],
    work: (release: T) => Promise<R>,
  ): Promise<R[]> {
    return mapConcurrently([...releases.entries()], ([done, release]) => {
      this.options.onProgress?.(labelOf(release.object), done, releases.length);
      return work(release);
    });
  }

  async fetch({ chart: source, ...inputs }: ReleaseInputs): Promise<ConfiguredChart> {
    const { origin, chart } = await this.loadOnce(chartKeyOf(source), () => this.#fetcher.fetch(source));
    return { ...inputs, origin, chart, identity: plainIdentity(chart.metadata), config: configOf(inputs.release) };
  }

  digestOfChart(source: ChartSource): Promise<string> {
    return this.#fetcher.digestOf(source);
  }

  /** `apis` are those of the checkout's other CRDs. `deployed` is the side that Helm upgrades from. */
  async collect(chart: ConfiguredChart, apis: readonly ApiKind[], deployed?: Promise<Side>): Promise<Side> {
    // The caller reports a failure of the deployed side.
    const deployedSide = deployed?.catch(() => undefined);
    const earlier = chart.release.spec.upgrade?.preserveValues ? await deployedSide : undefined;
    const preserved = earlier && reuseValues(chart.values, earlier.values, earlier.chart.values);
    const collected = await this.collectCrds(chart, (addedApis) => {
      const capabilities = assumedCapabilities(this.options, [...apis, ...addedApis]);
      return Promise.resolve({ isUpgrade: deployed !== undefined, capabilities, ...preserved });
    });
    const side = { ...chart, ...collected, preserved, objects: collected.objects.map((crd) => this.#undescribed(crd)) };
    const isSkipped = deployed ? skipsCrdsFolder(chart, 'upgrade') : skipsCrdsFolder(chart, 'install', 'upgrade');
    if (!isSkipped && !onlyCreatesCrds(chart)) return side;
    // Nothing overwrites a CRD from this chart's crds/, so the cluster keeps what OLD has put there.
    const left = (await deployedSide)?.objects.filter((crd) => !crd.templated) ?? [];
    const isNew = ({ manifest }: ChartObject): boolean => !left.some((crd) => crd.manifest.name === manifest.name);
    const written = side.objects.filter((crd) => crd.templated || (!isSkipped && isNew(crd)));
    return { ...side, objects: [...left, ...written] };
  }

  /** A change of wording is no change for `diff`. */
  #undescribed(object: ChartObject): ChartObject {
    const { manifest } = object;
    const readSpec = (): JsonObject => {
      const spec =
        this.#specs.get(manifest.digest) ?? (withoutDescriptions(manifest.readSpec() as CrdSpec) as JsonObject);
      this.#specs.set(manifest.digest, spec);
      return spec;
    };
    return { ...object, manifest: { ...manifest, readSpec } };
  }
}

/** The CRDs that a side installs, by name. Of a hook's copy and another, the other is the one that is written. */
export function crdsOf(side: Side | undefined): Map<string, ChartObject> {
  const withStatus = (wanted: string): ChartObject[] => side?.objects.filter(({ status }) => status === wanted) ?? [];
  return new Map([...withStatus('hook'), ...withStatus('included')].map((object) => [object.manifest.name, object]));
}
