// Compares two checkouts. `diff` builds the states of OLD and of NEW, and asks three questions of the way between them:
// what does Flux delete, what no longer fits, and can Flux apply it? The states start with what the commit changes. If an
// answer calls for more, such as the objects of the unchanged charts, that is read and the questions are asked again.
import { mapConcurrently } from '../concurrency.ts';
import { labelOf } from '../flux/references.ts';
import { kindNameOf, type GroupKind } from '../inventory/inventory.ts';
import type { Changes } from '../repo/changes/changes.ts';
import { openCheckouts, type CheckoutPair, type CheckoutSettings } from '../repo/changes/checkout-pair.ts';
import { findOrFail, Findings, type Finding } from './findings.ts';
import { CrdChecks } from './questions/crd-checks.ts';
import { crdsDeletedByFlux, crdsDeletedByHelm } from './questions/deleted-crds.ts';
import { deletedObjects } from './questions/deleted-objects.ts';
import { checkEdits } from './questions/edits.ts';
import { comparePlainCrds } from './questions/plain-crds.ts';
import { compareReleaseCrds } from './questions/release-crds.ts';
import { ClusterLoader, clusterOf, FLUX_CLUSTER, hasLostCrd, type Cluster } from './states/cluster.ts';
import { isOldUninstalled } from './states/release-change.ts';
import { ReleaseRenderer, type Risk } from './states/renderings.ts';
import { addShippers } from './states/shipper-search.ts';
import { SideLoader, type RenderOptions } from './states/sides.ts';
import type { DiffView } from './types.ts';

/** What reads the states. */
interface Readers {
  readonly checkouts: CheckoutPair;
  readonly loader: SideLoader;
  readonly renderer: ReleaseRenderer;
}

/** Asks all three questions of the CRDs that the commit changes or deletes. */
async function compareCrds(cluster: Cluster, changes: Changes, { loader, renderer }: Readers): Promise<Finding[]> {
  const installedAnew = cluster.changed.filter((release) => !release.before || isOldUninstalled(release));
  const labels = new Set(installedAnew.map(({ object }) => labelOf(object)));
  const checks = new CrdChecks(cluster.later, labels, loader.options.kubeVersion);
  const ofReleases = await mapConcurrently(cluster.changed, async (release) => {
    const subject = labelOf(release.object);
    if (release.problem) return [{ subject, problems: [release.problem] }];
    const failure = renderer.renderings.get(subject)?.failure;
    // A chart whose templated CRDs cannot be rendered has that as its problem already.
    const isUntold = failure !== undefined && !release.before?.renderFailure && !release.after?.renderFailure;
    return findOrFail(subject, async () => [
      ...crdsDeletedByHelm(subject, release, cluster.later, checks),
      await compareReleaseCrds(subject, release, cluster.earlier, checks),
      { subject, problems: isUntold ? [{ message: failure, isError: false }] : [] },
    ]);
  });
  const kustomizations = cluster.name === FLUX_CLUSTER ? changes.kustomizations : [];
  const ofKustomizations = await mapConcurrently(kustomizations, async (changed) => [
    ...(await findOrFail(changed.label, () => crdsDeletedByFlux(changed, checks))),
    ...(await comparePlainCrds(changed, cluster, checks)),
  ]);
  return [...ofReleases, ...ofKustomizations].flat();
}

/** Returns what the commit endangers in the parts that it does not change, or undefined if that is nothing. */
async function riskOf(
  cluster: Cluster,
  ofCrds: readonly Finding[],
  { pruning }: Changes,
  loader: SideLoader,
): Promise<Risk | undefined> {
  const lostKinds = (): GroupKind[] => cluster.earlier.kinds().filter((kind) => hasLostCrd(kind, cluster));
  // A CRD that one shipper drops may have another.
  await addShippers(cluster, loader, () => lostKinds().map(({ group }) => group));
  const checks = ofCrds.flatMap((finding) => finding.checks ?? []).filter((check) => check.putsObjectsAtRisk);
  const kinds = new Map([...checks.map(({ kind }) => kind), ...lostKinds()].map((kind) => [kindNameOf(kind), kind]));
  const namespaces = pruning.deletedNamespacesIn(cluster.name);
  return kinds.size + namespaces.length > 0 ? { kinds: [...kinds.values()], namespaces } : undefined;
}

/**
 * Returns the labels of the unread parts that may have objects at risk in this cluster. A Kustomization with
 * `spec.kubeConfig` has its objects in another cluster, and matters to Flux's own only if it is deleted there.
 */
function unreadPartsIn({ name }: Cluster, { after, pruning }: Changes): string[] {
  const staying = after.objectIndex.ofKind('Kustomization').filter((object) => !pruning.deletionOf(object));
  const clusters = new Map(staying.map((each) => [labelOf(each), clusterOf(each.namespace, each.spec.kubeConfig)]));
  const labels = after.unreadParts.map(({ problem }) => problem.subject);
  return labels.filter((label) => (clusters.get(label) ?? FLUX_CLUSTER) === name);
}

/** Adds the answers for one cluster to `findings`. Returns false if more has been read, so that the states are outdated. */
async function askQuestions(
  cluster: Cluster,
  changes: Changes,
  readers: Readers,
  findings: Findings,
): Promise<boolean> {
  const { checkouts, loader, renderer } = readers;
  if (await renderer.render(cluster)) return false;
  // A source that has not been fetched may have the CRD that a changed release looks for.
  if (cluster.changed.some(({ object }) => renderer.renderings.get(labelOf(object))?.lacksApi)) {
    if (await checkouts.fetchUnchangedSources(changes)) return false;
    for (const { subject } of changes.missingRemotes) findings.notRead.add(subject);
  }

  const ofCrds = await compareCrds(cluster, changes, readers);
  const risk = await riskOf(cluster, ofCrds, changes, loader);
  if (risk && ((await checkouts.fetchUnchangedSources(changes)) || (await renderer.render(cluster, risk))))
    return false;
  findings.add(ofCrds);
  if (risk) for (const label of unreadPartsIn(cluster, changes)) findings.notRead.add(label);
  for (const { object } of [...cluster.changed, ...cluster.unchanged]) {
    const failure = renderer.renderings.get(labelOf(object))?.failure;
    if (failure !== undefined) findings.notRendered.set(labelOf(object), failure);
  }

  const allFit = await checkEdits(cluster, changes, loader, findings);
  return allFit || !(await checkouts.fetchUnchangedSources(changes));
}

export async function compareCheckouts(
  roots: readonly [string, string],
  settings: CheckoutSettings & RenderOptions,
): Promise<DiffView> {
  const loader = new SideLoader(settings);
  const renderer = new ReleaseRenderer(loader);
  const clusterLoader = new ClusterLoader(loader);
  const checkouts = await openCheckouts(roots, settings, renderer.renderings);
  for (;;) {
    const changes = await checkouts.changes();
    const findings = new Findings();
    let isAnswered = true;
    for (const cluster of await clusterLoader.load(changes, renderer.renderings))
      isAnswered &&= await askQuestions(cluster, changes, { checkouts, loader, renderer }, findings);
    if (!isAnswered) continue;
    findings.add(deletedObjects(changes.pruning));
    return findings.view(changes.unchanged.length, changes.problems);
  }
}
