// Finds the CRDs that Helm deletes, with all their objects, between a release in OLD and the same release in NEW.
import { CRD_KIND, type ChartObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { deletedByUninstall, deletedByUpgrade } from '../plan/uninstall.ts';
import { listOf } from '../report/wording.ts';
import type { Inventory } from './inventory.ts';
import { crdsOf, type Side } from './sides.ts';

export interface ReleaseSides {
  readonly before?: Side;
  readonly after?: Side;
  /** helm-controller uninstalls OLD, because kustomize-controller deletes the HelmRelease. */
  readonly isUninstalled?: boolean;
}

/** The annotations that keep Helm, kustomize-controller and the Flux Operator from deleting a CRD. */
export const PROTECTION = {
  helm: 'helm.sh/resource-policy: keep',
  kustomize: 'kustomize.toolkit.fluxcd.io/prune: disabled',
  operator: 'fluxcd.controlplane.io/prune: disabled',
} as const;

/** Writes one note on all the CRDs that are deleted for one cause. The note ends with the protection to deploy first. */
export function deletionNotes(crds: readonly string[], cause: string, protection: string, hint = ''): string[] {
  if (crds.length === 0) return [];
  const [it, its] = crds.length > 1 ? ['them', 'their'] : ['it', 'its'];
  const remedy = `To keep ${it}, deploy ${protection} on ${it} first${hint}`;
  return [`${listOf(crds, 3)}: ${cause} deletes ${it} with all ${its} objects. ${remedy}`];
}

/** The CRDs that a side's templates render, whether or not the sidecar would write them. */
function templatedOf(side: Side | undefined): Manifest[] {
  const crds = side?.objects.filter(({ templated, manifest }) => templated && manifest.kind === CRD_KIND) ?? [];
  return [...new Map(crds.map(({ manifest }) => [manifest.name, manifest])).values()];
}

function droppedByUpgrade({ before, after }: ReleaseSides): Manifest[] {
  if (!after) return [];
  const rendered = new Set(templatedOf(after).map(({ name }) => name));
  const dropped = templatedOf(before).filter(({ name }) => !rendered.has(name));
  return deletedByUpgrade(dropped, after.config);
}

/**
 * Returns the deleted CRDs, and notes on those and on the CRDs that nothing ships any more. `reinstalled` names the CRDs
 * that go when helm-controller uninstalls the release, to install it again under a changed name. A deletion counts even
 * if something creates the CRD again, since the objects do not come back with it.
 */
export function deletionsOf(
  sides: ReleaseSides,
  reinstalled: readonly string[],
  comparesTemplates: boolean,
  later: Inventory,
): { deleted: Manifest[]; notes: string[] } {
  const { before, after, isUninstalled } = sides;
  const deployed = templatedOf(before);
  const uninstalled = isUninstalled
    ? deletedByUninstall(deployed)
    : deployed.filter(({ name }) => reinstalled.includes(name));
  const isUpgraded = !isUninstalled && comparesTemplates;
  const dropped = isUpgraded ? droppedByUpgrade(sides).filter((crd) => !uninstalled.includes(crd)) : [];
  const deleted = [...uninstalled, ...dropped];

  const isLeftBehind = ({ manifest: { name }, templated }: ChartObject): boolean =>
    !later.copyOf(name) &&
    !deleted.some((crd) => crd.name === name) &&
    after?.config.exclusion.match(name) === undefined &&
    (comparesTemplates || !templated);
  const leftBehind = [...crdsOf(before).values()].filter(isLeftBehind);
  const namesOf = (crds: readonly Manifest[]): string[] => crds.map(({ name }) => name);
  const component = ', as kustomize/keep-crds does';
  const orGuard = `${component}, or have the sidecar guard the release with crds.policy`;
  const notes = [
    ...deletionNotes(namesOf(uninstalled), 'the release is uninstalled, so Helm', PROTECTION.helm, component),
    ...deletionNotes(namesOf(dropped), 'no longer rendered, so Helm', PROTECTION.helm, orGuard),
    ...leftBehind.map(({ manifest: { name } }) => `${name} is no longer installed, and stays in the cluster`),
  ];
  return { deleted, notes };
}
