import { posix } from 'node:path';
import type { ChartReference } from '../chart/pull.ts';
import { InputError } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import type { Checkout } from './checkout.ts';
import { itemsIn, labelOf, mapOf, referenceIn, textOf, type Reference, type RepoObject } from './objects.ts';
import { readLocalChart, type LocalChart } from './local-chart.ts';
import type { Selector } from './tags.ts';
import { fromRoot } from './tree.ts';
import { Unknowable, variablesIn } from './unknown.ts';

/** Where a release's chart comes from. */
export type ChartSource =
  | {
      readonly pull: ChartReference;
      /** Files of the chart that replace its values.yaml. */
      readonly valuesFiles?: readonly string[];
      readonly ignoreMissing?: boolean;
      /** With this, `pull` names only the repository. */
      readonly selector?: Selector;
    }
  | { readonly local: LocalChart };

const MAX_ADDRESS_LENGTH = 8192;

function mustBeKnown(...fields: unknown[]): void {
  if (JSON.stringify(fields).length > MAX_ADDRESS_LENGTH)
    throw new InputError(`its chart's address has over ${MAX_ADDRESS_LENGTH} characters`);
  const unknown = variablesIn(fields);
  if (unknown.length > 0) throw new Unknowable(`its chart depends on ${unknown.join(', ')}, which is not known`);
}

function find(reference: Reference, { inventory }: Checkout): RepoObject {
  const source = inventory.find(reference);
  if (!source) throw new Unknowable(`${labelOf(reference)} is not in the checkout`);
  return source;
}

/** A version that was typed without quotes is a number. */
const versionIn = (value: unknown): string =>
  typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';

function fromOciRepository(source: RepoObject): ChartSource {
  const { url, ref, insecure } = source.spec;
  const { digest, semver, semverFilter, tag } = mapOf(ref);
  mustBeKnown(url, ref);
  const pull = { ref: textOf(url).replace(/\/+$/, ''), plainHttp: insecure === true };
  if (digest) return { pull: { ...pull, ref: `${pull.ref}@${textOf(digest)}` } };
  if (!semver) return { pull, selector: { tag: versionIn(tag) || 'latest' } };
  return { pull, selector: { range: versionIn(semver), filter: textOf(semverFilter) } };
}

/** `spec` is a HelmChart's, or the template of one. */
function fromChartSpec(holder: Reference, spec: JsonObject, checkout: Checkout): ChartSource {
  mustBeKnown(spec.chart, spec.version, spec.sourceRef, spec.valuesFiles);
  const reference = referenceIn(holder, spec.sourceRef);
  const valuesFiles = [spec.valuesFile, ...itemsIn(spec.valuesFiles)].map(textOf).filter(Boolean);
  const ignoreMissing = spec.ignoreMissingValuesFiles === true;
  if (reference.kind !== 'HelmRepository') {
    const tree = checkout.sources.treeOf(reference, checkout.inventory);
    const paths = valuesFiles.map(fromRoot).filter((path) => !ignoreMissing || tree.files.has(path));
    return { local: readLocalChart(tree, fromRoot(textOf(spec.chart)), paths) };
  }
  const { url, insecure } = find(reference, checkout).spec;
  mustBeKnown(url);
  const pull = { ref: textOf(spec.chart), repo: textOf(url), version: versionIn(spec.version) || '*' };
  return { pull: { ...pull, plainHttp: insecure === true }, valuesFiles, ignoreMissing };
}

export function chartSourceOf(release: RepoObject, checkout: Checkout): ChartSource {
  const { chart, chartRef } = release.spec;
  if (!chart === !chartRef) throw new InputError('it must have either spec.chart or spec.chartRef');
  if (chart) return fromChartSpec(release, mapOf(mapOf(chart).spec), checkout);
  mustBeKnown(chartRef);
  const reference = referenceIn(release, chartRef);
  if (reference.kind === 'OCIRepository') return fromOciRepository(find(reference, checkout));
  if (reference.kind === 'HelmChart') return fromChartSpec(reference, find(reference, checkout).spec, checkout);
  if (reference.kind !== 'ExternalArtifact') throw new InputError(`spec.chartRef cannot name a ${reference.kind}`);
  const tree = checkout.sources.treeOf(reference, checkout.inventory);
  const folder = tree.list('').find((path) => tree.files.has(posix.join(path, 'Chart.yaml'))) ?? '';
  return { local: readLocalChart(tree, folder, []) };
}
