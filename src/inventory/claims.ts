// Tells whom a CRD's labels, annotations and field managers name as its owner. Such a claim stays on the CRD after its
// owner is deleted, so the caller has to find out whether the owner still exists.
import { isAppliedByArgo } from '../crd/field-owners.ts';
import { HELM_NAME, helmReleaseOf, namespacedNameIn, originOf, type NamespacedName } from '../crd/marks.ts';
import type { CrdMetadata, Marks } from '../crd/types.ts';

/** A claim by an object of the cluster. `Helm` stands for a release in Helm's storage, with or without Flux. */
export interface NamedClaim extends NamespacedName {
  readonly kind: 'HelmRelease' | 'Helm' | 'Kustomization' | 'FluxInstance' | 'ResourceSet';
}

/** `other` is a deployer whose marks name no object that could be looked up, such as an add-on manager. */
export type Claim = NamedClaim | { readonly kind: 'other'; readonly description: string };

/** The kinds that name themselves in the labels GROUP/name and GROUP/namespace. The last two are Flux Operator's. */
const APPLIERS: readonly (readonly [group: string, kind: NamedClaim['kind']])[] = [
  ['kustomize.toolkit.fluxcd.io', 'Kustomization'],
  ['fluxcd.controlplane.io', 'FluxInstance'],
  ['resourceset.fluxcd.controlplane.io', 'ResourceSet'],
];

export const APPLIER_LABELS = APPLIERS.flatMap(([group]) => [`${group}/name`, `${group}/namespace`]);

/** Labels and annotations by which add-on managers and other deployers mark what they manage. */
const ADD_ONS: readonly (readonly [key: string, description: string])[] = [
  ['addonmanager.kubernetes.io/mode', "the cluster's add-on manager"],
  ['components.gke.io/component-name', 'a GKE add-on'],
  ['kubernetes.azure.com/managedby', 'an AKS add-on'],
  ['objectset.rio.cattle.io/id', 'a K3s or Rancher add-on'],
  ['olm.managed', 'the Operator Lifecycle Manager'],
  ['argocd.argoproj.io/tracking-id', 'an Argo CD application'],
];
const ADD_ON_MANAGERS: ReadonlyMap<string, string> = new Map([
  ['eks', 'an EKS add-on'],
  ['cluster-version-operator', 'OpenShift'],
]);

export type LiveMarks = Marks & Pick<CrdMetadata, 'managedFields'>;

const hasMark = (marks: Marks, key: string): boolean =>
  marks.labels?.[key] !== undefined || marks.annotations?.[key] !== undefined;

function addOnOf(live: LiveMarks, shipped: Marks): string | undefined {
  const marked = ADD_ONS.find(([key]) => hasMark(live, key) && !hasMark(shipped, key));
  if (marked) return `${marked[1]} (${marked[0]})`;
  return live.managedFields?.map(({ manager = '' }) => ADD_ON_MANAGERS.get(manager)).find(Boolean);
}

/**
 * Lists the claims on a live CRD, the strongest first. A CRD that a HelmRelease templates has two: the HelmRelease's
 * and Helm's. `shipped` has the marks of a chart's copy, because a mark that the chart ships says nothing about who
 * applied the CRD.
 */
export function claimsOn(live: LiveMarks, shipped: Marks = {}): Claim[] {
  const claims: Claim[] = [];
  for (const [group, kind] of APPLIERS) {
    const applier = namespacedNameIn(live.labels, `${group}/name`, `${group}/namespace`);
    if (applier && !hasMark(shipped, `${group}/name`)) claims.push({ kind, ...applier });
  }
  const addOn = addOnOf(live, shipped);
  if (addOn) claims.push({ kind: 'other', description: addOn });
  const origin = originOf(live);
  if (origin) claims.push({ kind: 'HelmRelease', ...origin });
  const helm = helmReleaseOf(live);
  if (helm && !hasMark(shipped, HELM_NAME)) claims.push({ kind: 'Helm', ...helm });
  // A field manager stays listed after a move to Flux, so Argo CD's is the weakest claim.
  if (isAppliedByArgo(live)) claims.push({ kind: 'other', description: 'an Argo CD application' });
  return claims;
}

/** Names the owner for a message, as in `Kustomization flux-system/crds`. */
export function describeClaim(claim: Claim): string {
  if (claim.kind === 'other') return claim.description;
  return `${claim.kind === 'Helm' ? 'Helm release' : claim.kind} ${claim.namespace}/${claim.name}`;
}
