import { posix } from 'node:path';
import type { ChartReference } from '../../chart/pull.ts';
import { InputError } from '../../errors.ts';
import { asArray, asObject, asString, type Json, type JsonObject } from '../../json.ts';
import type { Checkout } from '../checkout.ts';
import { labelOf, readReference, type ObjectReference, type RepoObject } from '../objects.ts';
import { readLocalChart, type LocalChart } from './local-chart.ts';
import { fromRoot } from '../sources/tree.ts';
import { UndefinedSourceError, UnknowableError, unknownVariablesIn } from '../unknown.ts';

// Works out where a HelmRelease's chart comes from, by following its references through the checkout.

/** A chart to pull from a repository, or a chart that lies in the checkout. */
export type ChartSource =
  | {
      readonly pull: ChartReference;
      /** Files of the chart that replace its values.yaml. */
      readonly valuesFiles?: readonly string[];
      readonly ignoreMissing?: boolean;
    }
  /** The fields of an OCIRepository's spec that decide which chart it serves. */
  | { readonly ociRepository: JsonObject }
  | { readonly local: LocalChart };

const MAX_ADDRESS_LENGTH = 8192;

/** Throws if a field of the chart's address is too long, or holds a post-build variable whose value is unknown. */
function mustBeKnown(...fields: unknown[]): void {
  if (JSON.stringify(fields).length > MAX_ADDRESS_LENGTH)
    throw new InputError(`its chart's address has over ${MAX_ADDRESS_LENGTH} characters`);
  const unknown = unknownVariablesIn(fields);
  if (unknown.length > 0) throw new UnknowableError(`its chart depends on ${unknown.join(', ')}, which is not known`);
}

function findSource(reference: ObjectReference, { objectIndex }: Checkout): RepoObject {
  const source = objectIndex.find(reference);
  if (!source) throw new UndefinedSourceError(`${labelOf(reference)} is not in the checkout`);
  return source;
}

/** A version that was typed without quotes is a number. */
export const asVersion = (value: unknown): string =>
  typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';

function fromOciRepository(spec: JsonObject): ChartSource {
  const { url = '', ref = {}, layerSelector = {}, insecure = false } = spec;
  mustBeKnown(url, ref, layerSelector);
  return { ociRepository: { url, ref, layerSelector, insecure } };
}

/** `spec` is that of a HelmChart, or a HelmRelease's `spec.chart.spec`. `referrer` is the object that has it. */
function fromChartSpec(referrer: ObjectReference, spec: JsonObject, checkout: Checkout): ChartSource {
  mustBeKnown(spec.chart, spec.version, spec.sourceRef, spec.valuesFiles);
  const reference = readReference(referrer, spec.sourceRef);
  const valuesFiles = [spec.valuesFile, ...asArray(spec.valuesFiles)].map(asString).filter(Boolean);
  const ignoreMissing = spec.ignoreMissingValuesFiles === true;
  if (reference.kind !== 'HelmRepository') {
    const tree = checkout.sources.treeOf(reference, checkout.objectIndex);
    const mayExist = (path: string): boolean => tree.files.has(path) || tree.gapsAt(path).length > 0;
    const paths = valuesFiles.map(fromRoot).filter((path) => !ignoreMissing || mayExist(path));
    return { local: readLocalChart(tree, fromRoot(asString(spec.chart)), paths) };
  }
  const { url, insecure } = findSource(reference, checkout).spec;
  mustBeKnown(url);
  const pull = { ref: asString(spec.chart), repo: asString(url), version: asVersion(spec.version) || '*' };
  return { pull: { ...pull, plainHttp: insecure === true }, valuesFiles, ignoreMissing };
}

/** Reads a HelmRelease's `spec.chart`, which is the template of a source that helm-controller makes. */
export function readChartTemplate(chart: Json): { kind: 'HelmChart' | 'OCIRepository'; spec: JsonObject } {
  const kind = asString(asObject(chart).kind) || 'HelmChart';
  if (kind !== 'HelmChart' && kind !== 'OCIRepository')
    throw new InputError('spec.chart.kind must be HelmChart or OCIRepository');
  return { kind, spec: asObject(asObject(chart).spec) };
}

export function chartSourceOf(release: RepoObject, checkout: Checkout): ChartSource {
  const { chart, chartRef } = release.spec;
  if (!chart === !chartRef) throw new InputError('it must have either spec.chart or spec.chartRef');
  if (chart) {
    mustBeKnown(asObject(chart).kind);
    const { kind, spec } = readChartTemplate(chart);
    return kind === 'OCIRepository' ? fromOciRepository(spec) : fromChartSpec(release, spec, checkout);
  }
  mustBeKnown(chartRef);
  const reference = readReference(release, chartRef);
  if (reference.kind === 'OCIRepository') return fromOciRepository(findSource(reference, checkout).spec);
  if (reference.kind === 'HelmChart') return fromChartSpec(reference, findSource(reference, checkout).spec, checkout);
  if (reference.kind !== 'ExternalArtifact') throw new InputError(`spec.chartRef cannot name a ${reference.kind}`);
  const tree = checkout.sources.treeOf(reference, checkout.objectIndex);
  const folder = tree.list('').find((path) => tree.files.has(posix.join(path, 'Chart.yaml'))) ?? '';
  return { local: readLocalChart(tree, folder, []) };
}
