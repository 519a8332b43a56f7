// Finds the CRDs that Helm deletes, with all their objects, between a release in OLD and the same release in NEW.
import type { ChartObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { uninstallsOnFailure } from '../flux/release.ts';
import { crdsForHelmManifest } from '../observe/uninstall.ts';
import { deletedByUninstall, protectionOf } from '../plan/deletion/uninstall.ts';
import { nameInMessage, HELM_PROTECTION } from '../repo/changes/pruning.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { listOf } from '../report/wording.ts';
import type { Inventory } from './inventory.ts';
import { isOldUninstalled, type ReleaseChange } from './release-change.ts';
import { crdsOf, type Side } from './sides.ts';

const MIXED_PAIR = 'not rendered if the new chart and the new values arrive one after the other, so Helm';

/** Writes one note on all the CRDs that are deleted for one cause. The note ends with the protection to deploy first. */
export function deletionNotes(crds: readonly string[], cause: string, protection: string, hint = ''): string[] {
  if (crds.length === 0) return [];
  const [it, its] = crds.length > 1 ? ['them', 'their'] : ['it', 'its'];
  const remedy = `To keep ${it}, deploy ${protection} on ${it} first${hint}`;
  return [`${listOf(crds, 3)}: ${cause} deletes ${it} with all ${its} objects. ${remedy}`];
}

/** Names the Kustomization, ResourceSet or Namespace whose deletion takes a release with it. */
function prunedWithNotes({ prunedWith }: ReleaseChange): string[] {
  if (!prunedWith || prunedWith.kind === 'HelmRelease') return [];
  return [`The cause is that Flux prunes ${restoreVariables(nameInMessage(prunedWith))}`];
}

const templatedOf = (side: Side | undefined): Manifest[] => crdsForHelmManifest(side?.objects ?? []);

/**
 * `diff` assumes that OLD is installed. If that install has failed, NEW is an install too, which the sidecar holds if its
 * remediation would delete objects. This function names the assumption for the releases where it matters.
 */
export function unknownOfRemediation({ before, after }: ReleaseChange): string[] {
  if (!before || !after || !uninstallsOnFailure(after.release, 'install', {})) return [];
  return deletedByUninstall(templatedOf(after)).length > 0 ? ['whether the release is installed'] : [];
}

function droppedByUpgrade(deployed: readonly Manifest[], after: Side): Manifest[] {
  const rendered = new Set(templatedOf(after).map(({ name }) => name));
  const isProtected = (crd: Manifest): unknown =>
    protectionOf(crd, { action: 'upgrade', live: crd, config: after.config });
  return deployed.filter((crd) => !rendered.has(crd.name) && !isProtected(crd));
}

/**
 * Returns the deleted CRDs, and notes on those and on the CRDs that nothing ships any more. A deletion counts even if
 * something creates the CRD again, since the objects do not come back with it.
 */
export function deletionsOf(
  change: ReleaseChange,
  comparesTemplates: boolean,
  later: Inventory,
): { deleted: Manifest[]; notes: string[] } {
  const { key, before, after } = change;
  // For two charts, `--exclude` leaves a CRD out of the comparison altogether.
  const deployed = templatedOf(before).filter(({ name }) => key !== undefined || !after?.config.exclusion.match(name));
  const isUninstalled = isOldUninstalled(change);
  const uninstalled = isUninstalled ? deletedByUninstall(deployed) : [];
  const droppedBy = (side: Side | undefined): Manifest[] =>
    side && !side.renderFailure && !isUninstalled && comparesTemplates ? droppedByUpgrade(deployed, side) : [];
  const dropped = droppedBy(after);
  const droppedMeanwhile = [...new Set(change.middleStates?.flatMap(droppedBy))].filter(
    (crd) => !dropped.includes(crd),
  );
  const deleted = [...uninstalled, ...dropped, ...droppedMeanwhile];

  const isLeftBehind = ({ manifest: { name }, templated }: ChartObject): boolean =>
    !later.copyOf(name) &&
    !deleted.some((crd) => crd.name === name) &&
    after?.config.exclusion.match(name) === undefined &&
    (comparesTemplates || !templated);
  const leftBehind = [...crdsOf(before).values()].filter(isLeftBehind);
  const namesOf = (crds: readonly Manifest[]): string[] => crds.map(({ name }) => name);
  const component = ', as kustomize/keep-crds does for a release with crds.policy';
  const orGuard = `${component}. The sidecar does so too under Create or CreateReplace, unless crds.exclude names the CRD`;
  const notes = [
    ...deletionNotes(namesOf(uninstalled), 'the release is uninstalled, so Helm', HELM_PROTECTION, component),
    ...(uninstalled.length > 0 ? prunedWithNotes(change) : []),
    ...deletionNotes(namesOf(dropped), 'no longer rendered, so Helm', HELM_PROTECTION, orGuard),
    ...deletionNotes(namesOf(droppedMeanwhile), MIXED_PAIR, HELM_PROTECTION, orGuard),
    ...leftBehind.map(({ manifest: { name } }) => `${name} is no longer installed, and stays in the cluster`),
  ];
  return { deleted, notes };
}
