// What no longer fits? This file tries each custom resource that a commit adds or edits against the CRD that NEW deploys,
// whoever ships that CRD, and names the objects whose CRD nothing ships.
import { namespacedName } from '../../flux/references.ts';
import { kindNameOf } from '../../inventory/inventory.ts';
import { sameJson } from '../../json.ts';
import type { Changes } from '../../repo/changes/changes.ts';
import { isRendered, settingThatFreezes } from '../../repo/changes/pruning.ts';
import { ownerLabelOf, type RepoObject } from '../../repo/objects.ts';
import type { Findings } from '../findings.ts';
import { hasLostCrd, type Cluster } from '../states/cluster.ts';
import { comparesTemplates } from '../states/release-change.ts';
import { addShippers } from '../states/shipper-search.ts';
import type { SideLoader } from '../states/sides.ts';
import type { ObjectView } from '../types.ts';
import { EditFitter, type Edit, type Fit } from './edit-fit.ts';
import { viewOf } from './misfits.ts';

/** Labels and annotations are no matter for a CRD, and a chart changes some with each of its versions. */
const isSameContent = (a: RepoObject, b: RepoObject): boolean =>
  sameJson({ ...a.body, metadata: null }, { ...b.body, metadata: null });

/** Returns the objects that are new or edited, and all objects of the kinds that have lost their CRD. */
function editsIn(cluster: Cluster): Edit[] {
  return [...Map.groupBy(cluster.later.customResources, kindNameOf).values()].flatMap((objects) => {
    const earlier = Map.groupBy(objects[0] ? cluster.earlier.objectsOf(objects[0]) : [], namespacedName);
    const names = new Set(objects.map(namespacedName));
    const lost = [...earlier].flatMap(([name, copies]) => (names.has(name) ? [] : copies));
    return objects.flatMap((object) => {
      const copies = earlier.get(namespacedName(object));
      const staysAsItIs = copies?.some((copy) => isSameContent(copy, object) || settingThatFreezes(object));
      return staysAsItIs && !hasLostCrd(object, cluster) ? [] : { object, predecessors: copies ?? lost };
    });
  });
}

/** Many clusters have CRDs that no repo ships, so an object without one is named only where that is news. */
function viewWithoutCrd(object: RepoObject, cluster: Cluster, hasSearchedAll: boolean): ObjectView | undefined {
  const withoutCrd = (message: string): ObjectView => ({ ...viewOf(object, message), withoutCrd: true });
  if (hasLostCrd(object, cluster))
    return withoutCrd('nothing ships its CRD any more, so a new cluster could not take it');
  const isNewKindOfChart = isRendered(object) && cluster.earlier.objectsOf(object).length === 0;
  return isNewKindOfChart && hasSearchedAll ? withoutCrd('nothing ships its CRD') : undefined;
}

const isSettled = ({ kind }: Fit): boolean => kind === 'fits' || kind === 'unknown-value';

/** Adds the answers to `findings`. Returns false if an object has no CRD that it fits, which an unread source may have. */
export async function checkEdits(
  cluster: Cluster,
  { missingRemotes }: Changes,
  loader: SideLoader,
  findings: Findings,
): Promise<boolean> {
  const fitter = new EditFitter(cluster, loader.options.kubeVersion);
  // If a release could not be rendered in OLD, all its objects would seem to be new.
  const edits = editsIn(cluster).filter(({ object }) => !findings.notRendered.has(ownerLabelOf(object)));
  let unsettled = edits;
  const notSearched = await addShippers(cluster, loader, () => {
    unsettled = unsettled.filter((edit) => !isSettled(fitter.fitOf(edit)));
    return unsettled.map(({ object }) => object.group);
  });

  const fits = edits.map((edit) => ({ object: edit.object, fit: fitter.fitOf(edit) }));
  if (fits.some(({ fit }) => fit.kind === 'no-crd')) {
    for (const { subject, message } of notSearched) findings.notRendered.set(subject, message);
    for (const { subject } of missingRemotes) findings.notRead.add(subject);
  }
  const knowsChangedCrds = cluster.changed.every((release) => !release.problem && comparesTemplates(release));
  const hasSearchedAll = knowsChangedCrds && notSearched.length + missingRemotes.length === 0;
  for (const { object, fit } of fits) {
    const view = fit.kind === 'no-crd' ? viewWithoutCrd(object, cluster, hasSearchedAll) : fit.view;
    if (view) findings.add([{ subject: ownerLabelOf(object), objects: [view] }]);
    if (fit.kind !== 'no-crd') findings.tried.push(fit.crd);
  }
  for (const cause of ['no-crd', 'unknown-value'] as const) {
    const objects = fits.flatMap(({ object, fit }) =>
      fit.kind === cause && !hasLostCrd(object, cluster) ? object : [],
    );
    for (const [kind, { length }] of Map.groupBy(objects, kindNameOf))
      findings.notChecked.push({ kind, objects: length, cause });
  }
  return unsettled.length === 0;
}
