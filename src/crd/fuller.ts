// Tells whether one copy of a CRD has all that another has, and more. Gateway API's experimental channel is such a copy
// of its standard channel.
import { asArray, asObject, sameJson, type Json } from '../json.ts';
import type { Change } from './diff.ts';
import type { CrdSpec, CrdVersion } from './types.ts';
import { compareVersionAge, hasWebhook, storageOf, versionOf } from './versions.ts';

const includesAll = (items: readonly unknown[], wanted: readonly unknown[]): boolean =>
  wanted.every((item) => items.some((other) => sameJson(item, other)));

/** Lists what clients can rely on in a version, apart from its schema. */
function featuresOf(version: CrdVersion | undefined): unknown[] {
  const { subresources, selectableFields, additionalPrinterColumns } = asObject(version as Json | undefined);
  return [
    ...Object.keys(asObject(subresources)),
    ...asArray(selectableFields),
    ...asArray(additionalPrinterColumns).map((column) => ({ column: asObject(column).name })),
  ];
}

function aliasesOf({ names }: CrdSpec): unknown[] {
  const { shortNames, categories } = asObject(names as Json);
  return [...asArray(shortNames), ...asArray(categories)];
}

function webhookOf(spec: CrdSpec): unknown {
  const { url, service } = spec.conversion?.webhook?.clientConfig ?? {};
  return hasWebhook(spec) && [url, service?.namespace, service?.name];
}

/**
 * `changes` lead from `live` to `desired`, and the caller knows that none of them narrows the CRD. Validation rules may
 * differ either way, because a copy with more fields has other rules across them.
 */
export function isFuller(live: CrdSpec, desired: CrdSpec, changes: readonly Change[]): boolean {
  const adds = changes.some(({ kind, values }) => kind === 'added' || values === 'more');
  const keepsDefaults = changes.every(({ kind }) => kind !== 'default-removed');
  const keepsFeatures = live.versions.every((old) =>
    includesAll(featuresOf(versionOf(desired, old.name)), featuresOf(old)),
  );
  const keepsAliases = includesAll(aliasesOf(desired), aliasesOf(live));
  const keepsWebhook = !hasWebhook(live) || sameJson(webhookOf(live), webhookOf(desired));
  // An old copy has the versions that the live CRD has given up, and must not move the objects back into one of them.
  const keepsStorage = compareVersionAge(storageOf(desired), storageOf(live)) >= 0;
  return adds && keepsDefaults && keepsFeatures && keepsAliases && keepsWebhook && keepsStorage;
}
