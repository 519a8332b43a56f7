// Finds the CRDs that Helm deletes, with all their objects, between a release in OLD and the same release in NEW.
import { CRD_KIND, type ChartObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { deletedByUninstall, deletedByUpgrade } from '../plan/uninstall.ts';
import { crdsOf, type Side } from './sides.ts';

export interface ReleaseSides {
  readonly before?: Side;
  readonly after?: Side;
  /** helm-controller uninstalls OLD, because kustomize-controller deletes the HelmRelease. */
  readonly isUninstalled?: boolean;
  /** The names of the CRDs that any changed release has in NEW. */
  readonly later: ReadonlySet<string>;
}

export interface Deletions {
  readonly deleted: readonly Manifest[];
  /** What becomes of each CRD that is deleted, or that no release installs any more. */
  readonly notes: readonly string[];
}

const KEEP_FIRST = 'deploy helm.sh/resource-policy: keep on it first, as kustomize/keep-crds does';

/** The CRDs that a side's templates render, whether or not the sidecar would write them. */
function templatedOf(side: Side | undefined): Manifest[] {
  const crds = side?.objects.filter(({ templated, manifest }) => templated && manifest.kind === CRD_KIND) ?? [];
  return [...new Map(crds.map(({ manifest }) => [manifest.name, manifest])).values()];
}

function deletedByHelm({ before, after, isUninstalled }: ReleaseSides, comparesTemplates: boolean): Manifest[] {
  const deployed = templatedOf(before);
  if (isUninstalled) return deletedByUninstall(deployed);
  if (!after || !comparesTemplates) return [];
  const rendered = new Set(templatedOf(after).map(({ name }) => name));
  const dropped = deployed.filter(({ name }) => !rendered.has(name));
  return deletedByUpgrade(dropped, after.config);
}

/** A deletion counts even if another release creates the CRD again, since the objects do not come back with it. */
export function deletionsOf(sides: ReleaseSides, comparesTemplates: boolean): Deletions {
  const { before, after, isUninstalled, later } = sides;
  const deleted = deletedByHelm(sides, comparesTemplates);
  const deletionNote = ({ name }: Manifest): string =>
    isUninstalled
      ? `${name} is uninstalled with the release, and all its objects with it. To keep it, ${KEEP_FIRST}`
      : `${name} is no longer installed. Helm deletes it with all its objects. To keep it, ${KEEP_FIRST}, or have the sidecar guard the release with crds.policy`;
  const isLeftBehind = ({ manifest: { name }, templated }: ChartObject): boolean =>
    !later.has(name) &&
    !deleted.some((crd) => crd.name === name) &&
    after?.config.exclusion.match(name) === undefined &&
    (comparesTemplates || !templated);
  const leftBehind = [...crdsOf(before).values()].filter(isLeftBehind);
  const notes = [
    ...deleted.map(deletionNote),
    ...leftBehind.map(({ manifest: { name } }) => `${name} is no longer installed, and stays in the cluster`),
  ];
  return { deleted, notes };
}
