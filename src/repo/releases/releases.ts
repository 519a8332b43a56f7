import { InputError } from '../../errors.ts';
import { parseHelmReleaseManifest } from '../../flux/parse-release.ts';
import { labelOf, namespacedName, readReference } from '../../flux/references.ts';
import type { HelmRelease } from '../../flux/types.ts';
import { composeValues } from '../../flux/values.ts';
import { asObject, asString, digestOf, own, type JsonObject } from '../../json.ts';
import type { Checkout } from '../checkout.ts';
import { configDataOf, readConfigData, variableSourcesOf } from '../config-data.ts';
import type { ObjectIndex, RepoObject } from '../objects.ts';
import { faultKeyOf, readProblemOf, type ReadProblem } from '../problems.ts';
import { fromRoot, GapError } from '../sources/tree.ts';
import {
  ciphertextsIn,
  isEncrypted,
  isUnknown,
  UndefinedSourceError,
  unknownVariablesIn,
  withoutUnknown,
} from '../unknown.ts';
import { needsOf, type Needs } from '../unread-parts.ts';
import { chartSourceOf, type ChartSource } from './chart-source.ts';
import { BrokenChartError } from './local-chart.ts';

// Reads each HelmRelease of a checkout into the chart and the values that decide its CRDs.

/** All that decides a release's CRDs. */
export interface ReleaseInputs {
  readonly release: HelmRelease;
  readonly chart: ChartSource;
  /** The values, as far as the checkout shows them. */
  readonly values: JsonObject;
  /** Says why further values are not known. */
  readonly unknownValues: readonly string[];
  /** A digest of what the checkout has in place of those values, such as their ciphertext. */
  readonly unknownValuesDigest: string;
  /** No value comes from a Secret, so Helm's errors may be shown although they can quote values. */
  readonly hasNoSecretValues?: boolean;
  /** The checkout shows a helm-controller whose `Create` leaves an existing CRD alone. */
  readonly createKeepsCrds?: boolean;
}

export interface RepoRelease {
  readonly object: RepoObject;
  readonly inputs: ReleaseInputs | ReadProblem;
  /** If this digest is the same in two checkouts, the release's CRDs are the same too. */
  readonly digest: string;
  /** Set if the release could not be read. */
  readonly needs?: Needs;
}

/** Parses the release without the settings whose value is not known, since a placeholder is no boolean and no map. */
function helmReleaseOf({ name, body, spec, file }: RepoObject): HelmRelease {
  const { install = null, upgrade = null, values = null } = spec;
  const known = {
    ...spec,
    ...withoutUnknown({ install, upgrade }),
    values: typeof values === 'string' && isUnknown(values) ? null : values,
    // Helm would refuse a release name with the placeholder of an unknown variable in it.
    ...(unknownVariablesIn([name, spec.releaseName, spec.targetNamespace]).length > 0 && {
      releaseName: 'release-name',
    }),
  };
  const release = parseHelmReleaseManifest({ ...body, spec: known }, file);
  return { ...release, metadata: { ...release.metadata, namespace: release.metadata.namespace || 'default' } };
}

/** The settings, apart from the chart and the values, that can change what happens to a release's CRDs. */
function settingsOf({ body, spec }: RepoObject): unknown[] {
  const actions = [spec.install, spec.upgrade]
    .map(asObject)
    .map(({ crds, disableHooks, remediation, strategy }) => [crds, disableHooks, remediation, strategy]);
  const annotations = Object.entries(asObject(asObject(body.metadata).annotations)).filter(([key]) =>
    /^crds\./i.test(key),
  );
  const { releaseName, targetNamespace, storageNamespace, postRenderers, commonMetadata } = spec;
  return [releaseName, targetNamespace, storageNamespace, postRenderers, commonMetadata, actions, annotations.sort()];
}

/** Composes the values from the references that can be read. `unreadable` holds the others, with any encrypted text. */
async function valuesOf(
  release: HelmRelease,
  { objectIndex }: Checkout,
): Promise<{ values: JsonObject; unknownValues: string[]; unreadable: unknown[] }> {
  const { namespace } = release.metadata;
  const reads = (release.spec.valuesFrom ?? []).map((reference) => {
    const data = readConfigData(objectIndex, { ...reference, namespace }, reference.optional === true);
    const text = data.entries?.[reference.valuesKey || 'values.yaml'];
    return { ...data, reference, text, isKnown: data.entries !== undefined && !isEncrypted(text ?? '') };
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
  const withoutText = reads.filter(({ isKnown, text }) => !isKnown || text === undefined);
  const variables = unknownVariablesIn(values);
  const unknownValues = [
    ...new Set(withoutText.flatMap(({ unknownReason }) => unknownReason ?? [])),
    ...(variables.length > 0 ? [`${variables.join(', ')} ${variables.length > 1 ? 'are' : 'is'} not known`] : []),
    ...(isEncrypted(JSON.stringify(values)) ? ['spec.values is encrypted'] : []),
  ];
  const unreadable = reads
    .filter(({ isKnown }) => !isKnown)
    .map(({ reference, text, makerSpec }) => [reference, text ?? makerSpec]);
  return { values, unknownValues, unreadable };
}

/** Returns the ciphertext of each encrypted post-build variable that `fields` of this release use. */
function encryptedVariablesIn(fields: unknown, { appliedThrough }: RepoObject, objectIndex: ObjectIndex): string[] {
  const names = unknownVariablesIn(fields).map((variable) => variable.slice('${'.length, -1));
  if (names.length === 0) return [];
  const kustomization = objectIndex.ofKind('Kustomization').find((owner) => labelOf(owner) === appliedThrough.at(-1));
  const sources = kustomization ? variableSourcesOf(kustomization, objectIndex) : [];
  return sources.flatMap(({ entries }) => ciphertextsIn(names.map((variable) => own(entries, variable))));
}

/** A digest of all that a release which has failed with this error is read from, apart from its settings. */
function digestOfUnread(object: RepoObject, { objectIndex, sources }: Checkout, error: InputError): string {
  const { chart, chartRef, values, valuesFrom } = object.spec;
  const chartSpec = asObject(asObject(chart).spec);
  const reference = readReference(object, chartRef ?? chartSpec.sourceRef);
  const address = [chart, chartRef, objectIndex.find(reference)?.spec];
  const mayBeInCheckout = error instanceof UndefinedSourceError && !chartRef && reference.kind !== 'HelmRepository';
  return digestOf([
    values,
    valuesFrom,
    configDataOf(object, valuesFrom, objectIndex).map(({ entries }) => entries),
    // For a chart in a remote source, the gaps tell all that matters, and a new interval is no reason to fetch it.
    error instanceof GapError ? error.gaps.map((gap) => gap.digest) : [address, faultKeyOf(readProblemOf('', error))],
    mayBeInCheckout && sources.digestIfCheckout(fromRoot(asString(chartSpec.chart))),
    error instanceof BrokenChartError && error.filesDigest,
    encryptedVariablesIn(address, object, objectIndex),
  ]);
}

async function readRelease(object: RepoObject, checkout: Checkout): Promise<RepoRelease> {
  const settings = settingsOf(object);
  try {
    const release = helmReleaseOf(object);
    const chart = await chartSourceOf(object, checkout);
    const { values, unknownValues, unreadable } = await valuesOf(release, checkout);
    const variables = encryptedVariablesIn(values, object, checkout.objectIndex);
    const unknownValuesDigest = digestOf([unreadable, ciphertextsIn(values), variables]);
    const digest = digestOf([settings, 'local' in chart ? chart.local.digest : chart, values, unknownValuesDigest]);
    const inputs = { release, chart, values: withoutUnknown(values), unknownValues, unknownValuesDigest };
    const readsSecret = release.spec.valuesFrom?.some(({ kind }) => kind === 'Secret');
    const hasNoSecretValues = !readsSecret && !checkout.substitutesSecrets;
    return {
      object,
      digest,
      inputs: { ...inputs, hasNoSecretValues, createKeepsCrds: checkout.flux?.createKeepsCrds },
    };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const digest = digestOf([settings, digestOfUnread(object, checkout, error)]);
    const needs = needsOf(error, error instanceof GapError ? error.gaps : []);
    return { object, digest, inputs: readProblemOf(labelOf(object), error), needs };
  }
}

/** Returns the checkout's HelmReleases by `NAMESPACE/NAME`. No chart is fetched. */
export async function releasesOf(checkout: Checkout): Promise<Map<string, RepoRelease>> {
  const releases = new Map<string, RepoRelease>();
  for (const object of checkout.objectIndex.ofKind('HelmRelease'))
    releases.set(namespacedName(object), await readRelease(object, checkout));
  return releases;
}
