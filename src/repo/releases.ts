import { InputError } from '../errors.ts';
import { crdsAnnotations } from '../flux/annotations.ts';
import type { HelmRelease, ValuesReference } from '../flux/types.ts';
import { composeValues } from '../flux/values.ts';
import { digestOf, type JsonObject } from '../json.ts';
import { chartSourceOf, type ChartSource } from './chart-source.ts';
import { gapOf, type Checkout, type Gap } from './checkout.ts';
import { dataOf } from './data.ts';
import { itemsIn, labelOf, mapOf, nameOf, referenceIn, textOf, type RepoObject } from './objects.ts';
import { isEncrypted, variablesIn, withoutUnknown } from './unknown.ts';

/** All that decides a release's CRDs. */
export interface ReleaseInputs {
  readonly release: HelmRelease;
  readonly chart: ChartSource;
  /** Those that are known. */
  readonly values: JsonObject;
  /** Why others are not. */
  readonly unknownValues: readonly string[];
}

export interface RepoRelease {
  readonly object: RepoObject;
  readonly inputs: ReleaseInputs | Gap;
  /** Differs between two checkouts if the release's CRDs may. */
  readonly digest: string;
}

const textsOf = (map: JsonObject): Record<string, string> =>
  Object.fromEntries(
    Object.entries(map).map(([key, value]) => [key, typeof value === 'string' ? value : JSON.stringify(value)]),
  );

/** The fields that bear on CRDs, with the types that the API server would insist on. */
function helmReleaseOf({ namespace, name, body, spec }: RepoObject): HelmRelease {
  const annotations = textsOf(mapOf(mapOf(body.metadata).annotations));
  const valuesFrom = itemsIn(spec.valuesFrom)
    .map(mapOf)
    .map(({ kind, name: object, valuesKey, targetPath, optional, literal }): ValuesReference => ({
      kind: kind === 'Secret' ? kind : 'ConfigMap',
      name: textOf(object),
      valuesKey: textOf(valuesKey),
      targetPath: textOf(targetPath),
      optional: optional === true,
      literal: literal === true,
    }));
  const postRenderers = itemsIn(spec.postRenderers).map((renderer) => ({
    kustomize: {
      // Only these two, since a patch with a path would have kustomize read a file or a URL.
      patches: itemsIn(mapOf(mapOf(renderer).kustomize).patches)
        .map(mapOf)
        .map(({ patch, target }) => ({ patch: textOf(patch), target: target ? textsOf(mapOf(target)) : undefined })),
    },
  }));
  return {
    apiVersion: textOf(body.apiVersion),
    metadata: { namespace: namespace || 'default', name, annotations, uid: '', resourceVersion: '' },
    spec: {
      // Helm would refuse what stands for an unknown variable.
      releaseName:
        variablesIn([name, spec.releaseName, spec.targetNamespace]).length > 0
          ? 'release-name'
          : textOf(spec.releaseName),
      targetNamespace: textOf(spec.targetNamespace),
      upgrade: { disableHooks: mapOf(spec.upgrade).disableHooks === true },
      values: mapOf(spec.values),
      valuesFrom,
      postRenderers,
    },
  };
}

/** Composes the values from the references that can be read. `hidden` is the text of the others. */
async function valuesOf(
  release: HelmRelease,
  { inventory }: Checkout,
): Promise<{ values: JsonObject; unknownValues: string[]; hidden: unknown[] }> {
  const { namespace } = release.metadata;
  const reads = (release.spec.valuesFrom ?? []).map((reference) => {
    const { entries, gap } = dataOf(inventory, { ...reference, namespace }, reference.optional === true);
    const text = entries?.[reference.valuesKey || 'values.yaml'];
    const isKnown = entries !== undefined && !isEncrypted(text ?? '');
    return { reference, entries, text, isKnown, gap: isKnown && text !== undefined ? undefined : gap };
  });
  const known = reads.filter(({ isKnown }) => isKnown);
  const spec = { ...release.spec, valuesFrom: known.map(({ reference }) => reference) };
  const values = await composeValues({ ...release, spec }, (kind, name) => {
    const { entries = {} } = known.find(({ reference }) => reference.kind === kind && reference.name === name) ?? {};
    const encode = (text: string): string => (kind === 'Secret' ? Buffer.from(text).toString('base64') : text);
    return Promise.resolve({
      data: Object.fromEntries(Object.entries(entries).map(([key, text]) => [key, encode(text)])),
    });
  });
  const variables = variablesIn(values);
  const unknownValues = [
    ...new Set(reads.flatMap(({ gap }) => gap ?? [])),
    ...(variables.length > 0 ? [`${variables.join(', ')} ${variables.length > 1 ? 'are' : 'is'} not known`] : []),
    ...(isEncrypted(JSON.stringify(values)) ? ['spec.values is encrypted'] : []),
  ];
  const hidden = reads.filter(({ isKnown }) => !isKnown).map(({ reference, text }) => [reference, text]);
  return { values, unknownValues, hidden };
}

async function readRelease(object: RepoObject, checkout: Checkout): Promise<RepoRelease> {
  const release = helmReleaseOf(object);
  const { releaseName, targetNamespace, postRenderers } = release.spec;
  const settings = [releaseName, targetNamespace, postRenderers, crdsAnnotations(release)];
  try {
    const chart = chartSourceOf(object, checkout);
    const { values, unknownValues, hidden } = await valuesOf(release, checkout);
    const digest = digestOf([settings, 'local' in chart ? chart.local.digest : chart, values, hidden]);
    return { object, digest, inputs: { release, chart, values: withoutUnknown(values), unknownValues } };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const { chart, chartRef, values, valuesFrom } = object.spec;
    const source = checkout.inventory.find(referenceIn(object, chartRef ?? mapOf(mapOf(chart).spec).sourceRef));
    const digest = digestOf([settings, chart, chartRef, values, valuesFrom, source?.spec, error.message]);
    return { object, digest, inputs: gapOf(labelOf(object), error) };
  }
}

/** By `NAMESPACE/NAME`. Nothing is fetched. */
export async function releasesOf(checkout: Checkout): Promise<Map<string, RepoRelease>> {
  const releases = new Map<string, RepoRelease>();
  for (const object of checkout.inventory.ofKind('HelmRelease'))
    releases.set(nameOf(object), await readRelease(object, checkout));
  return releases;
}
