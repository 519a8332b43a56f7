// Loads a release's chart in OLD or in NEW, and collects its CRDs.
import { reuseValues } from '../chart/coalesce.ts';
import type { ChartObject } from '../chart/collect.ts';
import { ManifestReader } from '../chart/manifests.ts';
import type { Programs } from '../chart/render/render.ts';
import { withoutDescriptions } from '../crd/descriptions.ts';
import type { CrdSpec } from '../crd/types.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import type { JsonObject } from '../json.ts';
import { apiVersionsOf, Collector, type CollectedCrds, type ReleaseChart } from '../observe/collector.ts';

/** A release's chart in OLD or in NEW, with its CRDs. */
export interface Side extends ReleaseChart, CollectedCrds {
  readonly config: ReleaseConfig;
  /** Why some of the release's values are not known. */
  readonly unknownValues?: readonly string[];
}

export interface RenderOptions extends Programs {
  readonly kubeVersion?: string;
}

/** `deployed` is the side that Helm upgrades from, which may still be loading. */
export type CollectSide = (chart: Omit<Side, keyof CollectedCrds>, deployed?: Promise<Side>) => Promise<Side>;

/** A change of wording is no change for `diff`. */
function undescribed(object: ChartObject): ChartObject {
  const readSpec = (): JsonObject => withoutDescriptions(object.manifest.readSpec() as CrdSpec) as JsonObject;
  return { ...object, manifest: { ...object.manifest, readSpec } };
}

export function sideCollector(options: RenderOptions): CollectSide {
  const collector = new Collector(options, new ManifestReader());
  return async (chart, deployed) => {
    const collected = await collector.collect(chart, async (addedApis) => {
      const capabilities = { kubeVersion: options.kubeVersion, apiVersions: apiVersionsOf(addedApis) };
      // The caller reports a failure of the deployed side.
      const earlier = chart.release.spec.upgrade?.preserveValues ? await deployed?.catch(() => undefined) : undefined;
      const preserved = earlier && reuseValues(chart.values, earlier.values, earlier.chart.values);
      return { isUpgrade: deployed !== undefined, capabilities, ...preserved };
    });
    return { ...chart, ...collected, objects: collected.objects.map(undescribed) };
  };
}

/** The CRDs that a side installs, by name. Of a hook's copy and another, the other is the one that is written. */
export function crdsOf(side: Side | undefined): Map<string, ChartObject> {
  const withStatus = (wanted: string): ChartObject[] => side?.objects.filter(({ status }) => status === wanted) ?? [];
  return new Map([...withStatus('hook'), ...withStatus('included')].map((object) => [object.manifest.name, object]));
}
