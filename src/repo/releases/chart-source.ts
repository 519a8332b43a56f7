// Turns the address of a HelmRelease's chart into something to pull, or into files that the checkout has.
import { posix } from 'node:path';
import { InputError } from '../../errors.ts';
import { hasVersions, readChartAddress, type RemoteChart } from '../../flux/chart-address.ts';
import { labelOf } from '../../flux/references.ts';
import { asObject } from '../../json.ts';
import type { Checkout } from '../checkout.ts';
import type { RepoObject } from '../objects.ts';
import { fromRoot } from '../sources/tree.ts';
import { UndefinedSourceError, UnknowableError, unknownVariablesIn } from '../unknown.ts';
import { readLocalChart, type LocalChart } from './local-chart.ts';

export type ChartSource = RemoteChart | { readonly local: LocalChart };

const MAX_ADDRESS_LENGTH = 8192;

/** Throws if a field of the chart's address is too long, or holds a post-build variable whose value is unknown. */
function mustBeKnown(...fields: unknown[]): void {
  if (JSON.stringify(fields).length > MAX_ADDRESS_LENGTH)
    throw new InputError(`its chart's address has over ${MAX_ADDRESS_LENGTH} characters`);
  const unknown = unknownVariablesIn(fields);
  if (unknown.length > 0) throw new UnknowableError(`its chart depends on ${unknown.join(', ')}, which is not known`);
}

export async function chartSourceOf(release: RepoObject, { objectIndex, sources }: Checkout): Promise<ChartSource> {
  const template = asObject(release.spec.chart);
  mustBeKnown(release.spec.chartRef, template.kind, asObject(template.spec).sourceRef);
  const address = await readChartAddress(release, release.spec, (source) =>
    Promise.resolve(objectIndex.find(source)?.spec),
  );
  const { source, location, chart } = address;
  mustBeKnown(chart);
  if (hasVersions(address)) {
    if (!location) throw new UndefinedSourceError(`${labelOf(source)} is not in the checkout`);
    mustBeKnown(location);
    return { location, chart };
  }
  if (!chart && source.kind !== 'ExternalArtifact') throw new InputError(`spec.chartRef cannot name a ${source.kind}`);
  const tree = sources.treeOf(source, objectIndex);
  if (!chart) {
    const folder = tree.list('').find((path) => tree.files.has(posix.join(path, 'Chart.yaml'))) ?? '';
    return { local: readLocalChart(tree, folder, []) };
  }
  const mayExist = (path: string): boolean => tree.files.has(path) || tree.gapsAt(path).length > 0;
  const valuesFiles = chart.valuesFiles.map(fromRoot).filter((path) => !chart.ignoreMissing || mayExist(path));
  return { local: readLocalChart(tree, fromRoot(chart.name), valuesFiles) };
}
