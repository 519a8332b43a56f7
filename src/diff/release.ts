// Compares one release in OLD and in NEW, by planning NEW against a checkout in which OLD is deployed.
import { foreseeRejection } from '../crd/rejection.ts';
import { readSpec } from '../crd/types.ts';
import { InputError } from '../errors.ts';
import type { ReleaseConfig } from '../flux/annotations.ts';
import { withNativeSkip } from '../flux/release.ts';
import { UNSUPPORTED_KUBECONFIG } from '../flux/targets.ts';
import type { HelmRelease } from '../flux/types.ts';
import { CheckoutSource, OTHER_OBJECTS, type CheckoutFacts } from '../observe/checkout/checkout-source.ts';
import type { LossQuery } from '../observe/fact-source.ts';
import { observe, planFrom } from '../observe/observe.ts';
import type { CrdPair } from '../plan/form/crd-pair.ts';
import type { ObjectLosses } from '../plan/facts.ts';
import type { Plan } from '../plan/plan.ts';
import { diffResultOf, resultOfActions, worstResult } from '../plan/result.ts';
import { isSkip } from '../plan/verdict.ts';
import { NEXT_UPGRADE } from '../plan/release/write-permission.ts';
import { failureOutcome, invalidOutcome, planOutcome, type Outcome } from '../report/outcome.ts';
import { planView } from '../report/plan-view.ts';
import { risksOf } from '../report/wording.ts';
import type { ObjectCheck, ObjectChecker } from './checker.ts';
import { countAffected, type Compared, type Inventories } from './comparison.ts';
import { detailsOf } from './details.ts';
import { deletionsOf, unknownOfRemediation } from './deletions.ts';
import { statusAfter, type ReleaseChange } from './release-change.ts';
import { crdsOf, type Side } from './sides.ts';
import type { CrdChangeView, ReleaseView } from './types.ts';
import { effectOfUnknownValues } from './unknown-values.ts';

/** What the plan for NEW says. */
interface Planned extends Pick<ReleaseView, 'result' | 'crds' | 'held' | 'unknown'> {
  readonly checks: readonly ObjectCheck[];
  readonly renderFailures: Plan['renderFailures'];
  readonly notes: readonly string[];
}

const POLICY_REMOVED = 'crds.policy is removed, so the sidecar no longer upgrades its CRDs, and holds no upgrade of it';

const REMOVED: Planned = {
  result: 'unchanged',
  crds: [],
  held: null,
  unknown: [],
  checks: [],
  renderFailures: [],
  notes: [],
};

/** A checkout as a source of facts, which counts lost values once for all the releases that make the same change. */
class SharingSource extends CheckoutSource {
  readonly #checker: ObjectChecker;

  constructor(chart: Side, facts: Omit<CheckoutFacts, 'manifestsOf'>, checker: ObjectChecker) {
    super(chart, { ...facts, manifestsOf: (crd) => checker.storedObjects(crd) });
    this.#checker = checker;
  }

  override losses(query: LossQuery): Promise<ObjectLosses> {
    return this.#checker.sharedLosses(query, () => super.losses(query));
  }
}

const chartOf = (side: Side | undefined): ReleaseView['from'] =>
  side ? { name: side.identity.name, version: side.identity.version } : null;

/** The sidecar holds a release that it cannot serve as it is set up, whatever the plan says. */
function outcomeOf(plan: Plan, release: HelmRelease, config: ReleaseConfig): Outcome {
  if (config.policy === 'invalid') return invalidOutcome(config);
  if (config.policy && release.spec.kubeConfig?.configMapRef)
    return failureOutcome(new InputError(UNSUPPORTED_KUBECONFIG), config);
  return planOutcome(plan, release, { ...config, problems: [] });
}

/** The sidecar lets a templated CRD pass that the API server will reject, because Helm's failure loses nothing. */
function helmFailureNotes({ live, copy }: CrdPair): string[] {
  const rejection = copy.templated && foreseeRejection(live?.spec, copy.spec);
  return rejection ? [`${copy.name}: Helm will fail, because the API server rejects it: ${rejection}`] : [];
}

/**
 * Plans every release as under CreateReplace and native Skip. The sidecar passes a release without `crds.policy`, so
 * nothing holds that release, and its chart's CRDs replace the live ones even if they are older.
 */
async function planChange({ key, before }: ReleaseChange, after: Side, cluster: Inventories): Promise<Planned> {
  const { earlier, checker } = cluster;
  const given = after.config.policy === 'CreateReplace' ? after.release : withNativeSkip(after.release);
  const hasPolicy = after.config.policy !== undefined;
  const release = { ...given, status: before && statusAfter(before, after, key === undefined || !hasPolicy) };
  const chart = { ...after, release };
  const own = crdsOf(before);
  const source = new SharingSource(
    chart,
    { earlier: before, earlierCrd: (name) => own.get(name) ?? earlier.copyOf(name) },
    checker,
  );
  const pairs: CrdPair[] = [];
  const onCrdPair = (pair: CrdPair): void => void pairs.push(pair);
  const plan = planFrom(
    await observe(source, chart, after, { policy: 'CreateReplace', situation: NEXT_UPGRADE, onCrdPair }),
  );

  const keptAsLive = new Set(plan.crds.filter(({ verdict }) => isSkip(verdict, 'older')).map(({ name }) => name));
  const applied = pairs
    .filter(({ copy }) => !keptAsLive.has(copy.name))
    .sort((a, b) => a.copy.name.localeCompare(b.copy.name));
  const { result, crds, held, unknown } = planView(key, outcomeOf(plan, release, after.config), plan);
  const views = crds.map((crd): CrdChangeView => {
    // A plan lists no risks for a change that it refuses, and a reviewer wants to see all of them.
    const refused = crd.action === 'refused' && plan.crds.find(({ name }) => name === crd.name);
    const details = detailsOf(applied.find(({ copy }) => copy.name === crd.name));
    // The reason for an upgrade says what the sidecar keeps meanwhile, and it keeps nothing without `crds.policy`.
    const reason = hasPolicy || (crd.action !== 'upgrade' && crd.action !== 'create') ? crd.reason : '';
    return { ...crd, reason, risks: refused ? risksOf(refused) : crd.risks, ...details };
  });
  return {
    result: hasPolicy ? result : resultOfActions(crds.map(({ action }) => action)),
    crds: views,
    held: hasPolicy ? held : null,
    unknown,
    checks: [...new Set(applied.flatMap((pair) => checker.checkChange(pair) ?? []))],
    renderFailures: plan.renderFailures,
    notes: applied.flatMap(helmFailureNotes),
  };
}

export async function compareRelease(change: ReleaseChange, cluster: Inventories): Promise<Compared<ReleaseView>> {
  const { key, before, after } = change;
  // With one side unrendered, the other's templated CRDs would look added or removed.
  const renderFailure = after?.renderFailure ?? before?.renderFailure;
  const comparable = after && {
    ...after,
    objects: after.objects.filter(({ templated }) => !renderFailure || !templated),
  };
  const planned = comparable ? await planChange(change, comparable, cluster) : REMOVED;
  // A fault of a templated CRD leaves it out of the plan.
  const unread = planned.renderFailures.filter(({ message }) => message !== renderFailure?.message);

  const comparesTemplates = !renderFailure && after?.config.templates !== 'ignore';
  const deletions = deletionsOf(change, comparesTemplates, cluster.later);
  const checks = [
    ...deletions.deleted.map((crd) =>
      cluster.checker.checkDeletion(crd.name, readSpec(crd.readSpec(), `CRD ${crd.name}`)),
    ),
    ...planned.checks,
  ];
  const putsObjectsAtRisk = checks.some((check) => check.putsObjectsAtRisk);
  const unknownValues = effectOfUnknownValues(change);
  const { mayHideChange } = unknownValues;
  const unknown = [...planned.unknown, ...(putsObjectsAtRisk ? [OTHER_OBJECTS] : []), ...unknownOfRemediation(change)];
  const failedSide = after?.renderFailure ? 'NEW' : 'OLD';
  return {
    release: key ?? null,
    from: chartOf(before),
    to: chartOf(after),
    compared: !renderFailure && unread.length === 0 && !mayHideChange,
    result: diffResultOf({
      planResult: worstResult([planned.result, mayHideChange ? 'changes' : 'unchanged']),
      affectedObjects: countAffected(checks),
      deletedCrds: deletions.deleted.length,
      unreadCrds: unread.length,
      renderFailure,
    }),
    crds: planned.crds,
    checks,
    deleted: deletions.deleted.map(({ name }) => name),
    // The reasons why something was not compared come first, because a report's headline quotes the first note.
    notes: [
      ...unread.map(({ message }) => message),
      ...(renderFailure ? [`Templated CRDs are not compared. In ${failedSide}, ${renderFailure.message}`] : []),
      ...unknownValues.notes,
      ...deletions.notes,
      ...planned.notes,
      ...(before?.config.policy && after && !after.config.policy ? [POLICY_REMOVED] : []),
      ...(after?.config.problems ?? []),
      ...checks.flatMap(({ notes }) => notes),
    ],
    held: planned.held,
    unknown: [...new Set(unknown)].sort(),
  };
}
