import { mergeDeep, valueAt } from '../json.ts';
import type { CrdMetadata, FieldOwner } from './types.ts';

// Reads a CRD's managedFields, to tell who installed the CRD and who only set a part of it.

export const FIELD_MANAGER = 'flux-crds';
/** Helm's field manager under Flux. Templated CRDs are written under this name, so that Helm meets no conflict. */
export const HELM_FIELD_MANAGER = 'helm-controller';
/** This manager owns the metadata that is patched onto a CRD, so that it survives an apply by the other two. */
export const MARKS_FIELD_MANAGER = 'flux-crds-marks';

export function owns({ fieldsV1 }: FieldOwner, ...path: string[]): boolean {
  const keys = path.map((field) => `f:${field}`);
  return valueAt(fieldsV1, keys) !== undefined;
}

/** Argo CD applies under the first name, and replaces under the second. */
const ARGO_CD = /^argocd-(application-)?controller$/;

/** Argo CD leaves its tracking mark off CRDs. If it did not have to change the spec, it owns only `last-applied`. */
export function isAppliedByArgo({ managedFields = [] }: Pick<CrdMetadata, 'managedFields'>): boolean {
  const lastApplied = ['metadata', 'annotations', 'kubectl.kubernetes.io/last-applied-configuration'];
  return managedFields.some(
    (owner) => ARGO_CD.test(owner.manager ?? '') && (isInstaller(owner) || owns(owner, ...lastApplied)),
  );
}

/** An installer wrote the CRD as a whole, as opposed to a CA injector or someone who added a label. */
function isInstaller(owner: FieldOwner): boolean {
  if (owner.subresource) return false;
  const { manager = '' } = owner;
  const isDeployer =
    /^(helm|helm-controller|kubectl|kubectl-(client-side-apply|replace))$/.test(manager) || ARGO_CD.test(manager);
  return manager === FIELD_MANAGER || owns(owner, 'spec', 'group') || (isDeployer && owns(owner, 'spec', 'versions'));
}

/** Tells whether something other than an installer has set this part of the spec. */
export function isInjected({ managedFields = [] }: CrdMetadata, ...path: string[]): boolean {
  return managedFields.some((owner) => !isInstaller(owner) && owns(owner, 'spec', ...path));
}

/** Tells whether something other than an installer has set a part of the conversion, its CA bundle aside. */
export function hasRunTimeConversion(metadata: CrdMetadata): boolean {
  const parts = [
    'strategy',
    'webhook.conversionReviewVersions',
    'webhook.clientConfig.url',
    'webhook.clientConfig.service',
  ];
  return parts.some((part) => isInjected(metadata, 'conversion', ...part.split('.')));
}

/**
 * Returns managedFields in which `manager` has taken over from the earlier installers, so that its next apply removes
 * what the chart no longer has. Returns undefined if there is nothing to take over.
 */
export function takeOver({ managedFields = [] }: CrdMetadata, manager: string): object[] | undefined {
  const isOurs = (owner: FieldOwner): boolean =>
    owner.manager === manager && owner.operation === 'Apply' && !owner.subresource;
  // When we write as helm-controller, Helm's client-side entry has the same name. Helm goes on using it, so it stays.
  const isHelms = (owner: FieldOwner): boolean => manager === HELM_FIELD_MANAGER && owner.manager === manager;
  const earlier = managedFields.filter((owner) => isInstaller(owner) && !isOurs(owner) && !isHelms(owner));
  if (earlier.length === 0) return undefined;

  const folded = [...earlier, ...managedFields.filter(isOurs)];
  const fieldsV1 = folded.map((owner) => owner.fieldsV1 ?? {}).reduce(mergeDeep);
  return [
    { manager, operation: 'Apply', apiVersion: 'apiextensions.k8s.io/v1', fieldsType: 'FieldsV1', fieldsV1 },
    ...managedFields.filter((owner) => !folded.includes(owner)),
  ];
}
