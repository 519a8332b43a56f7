// Tells from a live CRD's labels, annotations and field managers who owns it.
import { isAppliedByArgo } from '../crd/field-owners.ts';
import { HELM_NAME, helmReleaseOf, originOf, namespacedNameIn, type NamespacedName } from '../crd/marks.ts';
import type { CrdMetadata, Marks, ReleaseId } from '../crd/types.ts';
import type { CrdFacts, Need } from './facts.ts';
import type { Intent } from './intent.ts';

export type Owner =
  { readonly kind: 'nobody' } | { readonly kind: 'self' } | { readonly kind: 'other'; readonly description: string };

/** The owner that a CRD's metadata names. Another HelmRelease counts only while it exists and still ships the CRD. */
type Claim = Owner | ({ readonly kind: 'helm-release' } & NamespacedName);

/** The kinds that name themselves in the labels GROUP/name and GROUP/namespace. The last two are Flux Operator's. */
const APPLIERS: readonly (readonly [group: string, kind: string])[] = [
  ['kustomize.toolkit.fluxcd.io', 'Kustomization'],
  ['fluxcd.controlplane.io', 'FluxInstance'],
  ['resourceset.fluxcd.controlplane.io', 'ResourceSet'],
];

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

const hasMark = (marks: Marks, key: string): boolean =>
  marks.labels?.[key] !== undefined || marks.annotations?.[key] !== undefined;

function otherDeployer(live: CrdMetadata, shipped: Marks): string | undefined {
  for (const [group, kind] of APPLIERS) {
    const applier = namespacedNameIn(live.labels, `${group}/name`, `${group}/namespace`);
    if (applier && !hasMark(shipped, `${group}/name`)) return `${kind} ${applier.namespace}/${applier.name}`;
  }
  // A mark that the chart itself ships says nothing about who applied it.
  const marked = ADD_ONS.find(([key]) => hasMark(live, key) && !hasMark(shipped, key));
  if (marked) return `${marked[1]} (${marked[0]})`;
  return live.managedFields?.map(({ manager = '' }) => ADD_ON_MANAGERS.get(manager)).find(Boolean);
}

/** A field manager stays listed after a move to Flux, so Argo CD's counts only where no release has a claim. */
const unclaimed = (live: CrdMetadata): Owner =>
  isAppliedByArgo(live) ? { kind: 'other', description: 'an Argo CD application' } : { kind: 'nobody' };

function claimOn(live: CrdMetadata, shipped: Marks, release: ReleaseId): Claim {
  const deployer = otherDeployer(live, shipped);
  if (deployer) return { kind: 'other', description: deployer };

  const origin = originOf(live);
  const helm = helmReleaseOf(live);
  const isOwnHelmRelease = helm?.name === release.helmName && helm.namespace === release.helmNamespace;
  if (origin && (origin.name !== release.name || origin.namespace !== release.namespace))
    return { kind: 'helm-release', ...origin };
  if (helm && !isOwnHelmRelease && !hasMark(shipped, HELM_NAME))
    return { kind: 'other', description: `Helm release ${helm.namespace}/${helm.name}` };
  return origin || isOwnHelmRelease ? { kind: 'self' } : unclaimed(live);
}

/**
 * Labels stay on a CRD after their HelmRelease is deleted or stops shipping the CRD, so that release is checked too.
 */
export function ownerOf({ live, copy, otherOwner }: CrdFacts, { release }: Intent): Owner | Need {
  if (!live) return { kind: 'nobody' };
  const claim = claimOn(live.metadata, copy, release);
  const isManagedByHelm = helmReleaseOf(live.metadata) !== undefined;
  if (claim.kind !== 'helm-release') return claim;
  if (!otherOwner) return { need: 'other-owner' };
  // Excluding a templated CRD does not stop Helm from applying it.
  const hasGivenUpCrd = (otherOwner.excludes && !isManagedByHelm) || otherOwner.ships === false;
  if (!otherOwner.exists || hasGivenUpCrd) return unclaimed(live.metadata);
  if (otherOwner.ships === undefined && !live.diffToChart.same) return { need: 'other-owner-chart' };
  return { kind: 'other', description: `HelmRelease ${claim.namespace}/${claim.name}` };
}
