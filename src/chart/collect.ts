import { InputError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { resolveCharts, countCharts } from './dependencies.ts';
import type { Exclusion } from './exclusion.ts';
import { CRD_KIND } from './files.ts';
import { HOOK_ANNOTATION } from './render/hooks.ts';
import type { Chart } from './load.ts';
import { crdMeter, estimateBytes, type Manifest, type ManifestReader } from './manifests.ts';
import { Turns } from './turns.ts';
import { splitDocuments } from './yaml.ts';

// Collects the objects that a chart ships under crds/, and selects the CRDs that are to be applied.

export { CRD_KIND };
const CRD_API_VERSION = 'apiextensions.k8s.io/v1';

/** An object that a chart ships, with where it was found. */
export interface ShippedObject {
  readonly manifest: Manifest;
  readonly chart: string;
  readonly file: string;
  readonly templated: boolean;
  /** The object's template asks the cluster for it with Helm's `lookup`. */
  readonly lookedUp?: boolean;
  /** A post-renderer may change the object, and could not be run. */
  readonly postRendered?: boolean;
  /** Helm would install the chart or subchart that ships the object. `reason` says why, or why not. */
  readonly enabled: boolean;
  readonly reason: string;
}

export type ObjectStatus =
  'included' | 'disabled' | 'excluded' | 'duplicate' | 'conflicting' | 'other-kind' | 'hook' | 'unsupported';

export interface ChartObject extends Omit<ShippedObject, 'enabled'> {
  readonly status: ObjectStatus;
}

/** A broken file counts against no limit, so disabled subcharts are read only until this many have failed. */
const MAX_BROKEN_FILES = 10;

/** Returns every object under crds/, in Helm's order. */
export async function shippedInCrds(root: Chart, values: JsonObject, reader: ManifestReader): Promise<ShippedObject[]> {
  const turns = new Turns();
  const charts = await turns.take(
    () =>
      // Only the CRD files are kept, so that the merged values are freed before another chart gets its turn.
      resolveCharts(root, values).map(({ chart, ...place }) => ({
        ...place,
        crdFiles: chart.crdFiles,
        shipped: [] as ShippedObject[],
      })),
    countCharts(root), // Each subchart takes about a millisecond.
  );

  async function readAll(enabled: boolean, failuresAllowed: number): Promise<void> {
    const read = reader.forChart();
    const countBytes = crdMeter();
    const files = await turns.take(() =>
      charts
        .filter((chart) => chart.enabled === enabled)
        .flatMap(({ path, crdFiles, reason, shipped }) =>
          crdFiles.map(({ name, data }) => {
            const file = `${path}/${name}`;
            countBytes(estimateBytes(data), file); // A chart that is too large is refused before anything is parsed.
            return { file, data, shipped, place: { chart: path, enabled, reason } };
          }),
        ),
    );
    for (const { file, data, place, shipped } of files) {
      try {
        for (const document of splitDocuments(data, file))
          for (const manifest of await read(document)) shipped.push({ manifest, file, templated: false, ...place });
      } catch (error) {
        if (!(error instanceof InputError) || failuresAllowed-- === 0) throw error;
      }
    }
  }

  await readAll(true, 0);
  // Helm never opens the CRD files of a disabled subchart. We read them for their names, under limits of their own.
  await readAll(false, MAX_BROKEN_FILES).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
  });
  return charts.flatMap(({ shipped }) => shipped);
}

/** Says why no cluster could take this manifest as a CRD, whatever its spec. */
export function whyUnsupported({ apiVersion, name }: Pick<Manifest, 'apiVersion' | 'name'>): string | undefined {
  if (apiVersion !== CRD_API_VERSION) {
    const removed = apiVersion.endsWith('/v1beta1') ? ', which Kubernetes removed in 1.22' : '';
    return `its apiVersion is ${apiVersion || 'missing'}${removed}; only ${CRD_API_VERSION} can be applied`;
  }
  return /^[a-z\d][a-z\d.-]{0,252}$/.test(name) ? undefined : 'its metadata.name is missing or invalid';
}

function whyLeftOut(
  { manifest, templated, enabled, reason }: ShippedObject,
  exclusion: Exclusion,
): [ObjectStatus, string] | undefined {
  const pattern = exclusion.match(manifest.name);
  if (!enabled) return ['disabled', reason];
  if (manifest.kind !== CRD_KIND) return ['other-kind', `a ${manifest.kind} is not a CRD`];
  if (pattern !== undefined) return ['excluded', `excluded by ${pattern}`];
  if (templated && HOOK_ANNOTATION in manifest.annotations) return ['hook', 'a hook is left to Helm'];
  const fault = whyUnsupported(manifest);
  return fault === undefined ? undefined : ['unsupported', fault];
}

/**
 * Decides which objects are applied. Of several copies of a CRD the first wins, so the caller lists templated copies
 * first, because Helm applies those.
 */
export function selectCrds(shipped: readonly ShippedObject[], exclusion: Exclusion): ChartObject[] {
  const chosen = new Map<string, ShippedObject>();
  return shipped.map((item): ChartObject => {
    const [status, reason] = whyLeftOut(item, exclusion) ?? [];
    if (status && reason) return { ...item, status, reason };
    const first = chosen.get(item.manifest.name);
    if (!first) {
      chosen.set(item.manifest.name, item);
      return { ...item, status: 'included' };
    }
    return first.manifest.digest === item.manifest.digest || first.templated !== item.templated
      ? { ...item, status: 'duplicate', reason: `also in ${first.file}` }
      : { ...item, status: 'conflicting', reason: `differs from the copy in ${first.file}, which is used` };
  });
}
