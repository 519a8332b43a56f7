// Compares one release in OLD and in NEW, by planning NEW against a checkout in which OLD is deployed.
import type { ChartObject } from '../chart/collect.ts';
import type { Manifest } from '../chart/manifests.ts';
import { readSpec } from '../crd/types.ts';
import { InputError } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { helmNamesOf, withNativeSkip } from '../flux/release.ts';
import { UNSUPPORTED_KUBECONFIG } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { CheckoutSource } from '../observe/checkout/checkout-source.ts';
import { observe, planFrom } from '../observe/observe.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import type { Plan } from '../plan/plan.ts';
import { diffResultOf } from '../plan/result.ts';
import { isSkip } from '../plan/verdict.ts';
import { NEXT_UPGRADE } from '../plan/write-permission.ts';
import type { ObjectIndex } from '../repo/objects.ts';
import { failureOutcome, invalidOutcome, planOutcome, type Outcome } from '../report/outcome.ts';
import { planView } from '../report/plan-view.ts';
import { risksOf } from '../report/wording.ts';
import { deletionsOf, type ReleaseSides } from './deletions.ts';
import { affectedObjects, deletedObjects, joinChecked, manifestsOf } from './objects.ts';
import { crdsOf, type Side } from './sides.ts';
import type { ObjectView, ReleaseView } from './types.ts';

export interface ReleaseChange extends ReleaseSides {
  /** Undefined for two charts, of which NEW then counts as the next version. */
  readonly key?: string;
  /** The CRDs that any changed release has in OLD. */
  readonly earlier: ReadonlyMap<string, ChartObject>;
  readonly objectIndex: ObjectIndex;
}

const chartOf = (side: Side | undefined): ReleaseView['from'] =>
  side ? { name: side.identity.name, version: side.identity.version } : null;

const namesOf = (crds: readonly Manifest[]): string[] => crds.map(({ name }) => name);

function unknownValues({ before, after }: ReleaseChange): string[] {
  const sides = [before, after].flatMap((side) => side ?? []);
  const mayMatter = sides.some(
    ({ mayTemplate, objects, chart }) =>
      mayTemplate || objects.some(({ chart: owner }) => owner !== chart.metadata.name),
  );
  const effect = mayMatter ? 'They may switch CRDs on or off' : 'No CRD of this chart depends on values';
  return [...new Set(sides.flatMap((side) => side.unknownValues ?? []))].map(
    (cause) => `${cause}, so those values are left out. ${effect}`,
  );
}

/** The status that the HelmRelease has once Helm has deployed OLD. */
function statusAfter(before: Side, after: Side, isNextVersion: boolean): HelmRelease['status'] {
  const { release, identity, origin } = before;
  const { helmName: name, helmNamespace: namespace } = helmNamesOf(release);
  // A chart in the repo may change without a new version in its Chart.yaml.
  const isEdited =
    identity.version === after.identity.version && !Buffer.from(origin).equals(Buffer.from(after.origin));
  const chartVersion = isNextVersion || isEdited ? '' : identity.version;
  return {
    storageNamespace: release.spec.storageNamespace || release.metadata.namespace,
    history: [{ name, namespace, version: 1, status: 'deployed', chartName: identity.name, chartVersion }],
  };
}

/** Every release counts as under CreateReplace. One without a policy also counts as if `kustomize/releases` had built it. */
async function planChange(
  change: ReleaseChange,
  after: Side,
): Promise<{ plan: Plan; release: HelmRelease; pairs: CrdPair[] }> {
  const { key, before, earlier, objectIndex } = change;
  const given = after.config.policy === 'CreateReplace' ? after.release : withNativeSkip(after.release);
  const release = { ...given, status: before && statusAfter(before, after, key === undefined) };
  const chart = { ...after, release };
  const own = crdsOf(before);
  const source = new CheckoutSource(chart, {
    earlier: before,
    earlierCrd: (name) => own.get(name) ?? earlier.get(name),
    manifestsOf: (crd) => manifestsOf(objectIndex, crd),
  });
  const pairs: CrdPair[] = [];
  const onCrdPair = (pair: CrdPair): void => void pairs.push(pair);
  const plan = planFrom(
    await observe(source, chart, after, { policy: 'CreateReplace', situation: NEXT_UPGRADE, onCrdPair }),
  );
  return { plan, release, pairs: pairs.sort((a, b) => a.copy.name.localeCompare(b.copy.name)) };
}

/** The CRDs that go when helm-controller uninstalls the release, to install it again under a changed name. */
function deletedByReinstall(plan: Plan, before: Side | undefined): Manifest[] {
  const names = plan.uninstall?.reinstall ? plan.uninstall.unprotected : [];
  return names.flatMap((name) => crdsOf(before).get(name)?.manifest ?? []);
}

/** The sidecar holds a release that it cannot serve as it is set up, whatever the plan says. */
function outcomeOf(plan: Plan, release: HelmRelease, config: ReleaseConfig): Outcome {
  if (config.policy === 'invalid') return invalidOutcome(config);
  if (config.policy && release.spec.kubeConfig?.configMapRef)
    return failureOutcome(new InputError(UNSUPPORTED_KUBECONFIG), config);
  return planOutcome(plan, release, { ...config, problems: [] });
}

export async function compareRelease(change: ReleaseChange): Promise<ReleaseView> {
  const { key, before, after, objectIndex } = change;
  // With one side unrendered, the other's templated CRDs would look added or removed.
  const renderFailure = after?.renderFailure ?? before?.renderFailure;
  const { deleted, notes: gone } = deletionsOf(change, !renderFailure && after?.config.templates !== 'ignore');
  const failedSide = after?.renderFailure ? 'NEW' : 'OLD';
  const notes = [
    ...(renderFailure ? [`Templated CRDs are not compared. In ${failedSide}, ${renderFailure.message}`] : []),
    ...gone,
    ...unknownValues(change),
    ...(after?.config.problems ?? []),
  ];
  const view = { release: key ?? null, from: chartOf(before), to: chartOf(after), compared: !renderFailure };
  const objectsOf = (crds: readonly Manifest[]): ObjectView[] =>
    crds.flatMap((crd) => deletedObjects(readSpec(crd.readSpec(), `CRD ${crd.name}`), objectIndex));
  if (!after) {
    const objects = objectsOf(deleted);
    const result = diffResultOf({
      planResult: 'unchanged',
      affectedObjects: objects.length,
      deletedCrds: deleted.length,
      unreadCrds: 0,
      renderFailure,
    });
    return {
      ...view,
      result,
      crds: [],
      objects,
      checked: {},
      deleted: namesOf(deleted),
      notes,
      held: null,
      unknown: [],
    };
  }

  const comparable = after.objects.filter(({ templated }) => !renderFailure || !templated);
  const { plan, release, pairs } = await planChange(change, { ...after, objects: comparable });
  const { result: planResult, crds, held, unknown } = planView(key, outcomeOf(plan, release, after.config), plan);
  const kept = new Set(plan.crds.filter(({ verdict }) => isSkip(verdict, 'older')).map(({ name }) => name));
  const affected = pairs.filter(({ copy }) => !kept.has(copy.name)).map((pair) => affectedObjects(pair, objectIndex));
  const reinstalled = deletedByReinstall(plan, before);
  const allDeleted = [...new Map([...deleted, ...reinstalled].map((crd) => [crd.name, crd])).values()];
  const objects = [...objectsOf(allDeleted), ...affected.flatMap((found) => found.objects)];
  // A fault of a templated CRD leaves it out of the plan.
  const unread = plan.renderFailures.filter(({ message }) => message !== renderFailure?.message);
  return {
    ...view,
    compared: view.compared && unread.length === 0,
    result: diffResultOf({
      planResult,
      affectedObjects: objects.length,
      deletedCrds: allDeleted.length,
      unreadCrds: unread.length,
      renderFailure,
    }),
    // A plan lists no risks for a change that it refuses, and a reviewer wants to see all of them.
    crds: crds.map((crd) => {
      const refused = crd.action === 'refused' && plan.crds.find(({ name }) => name === crd.name);
      return refused ? { ...crd, risks: risksOf(refused) } : crd;
    }),
    objects,
    checked: joinChecked(affected),
    deleted: namesOf(allDeleted),
    notes: [...unread.map(({ message }) => message), ...notes, ...affected.flatMap((found) => found.notes)],
    held,
    unknown,
  };
}
