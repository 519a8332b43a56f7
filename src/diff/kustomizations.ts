// Compares the CRDs that Kustomizations apply. No sidecar guards those, so Flux applies NEW's copy as it is.
import { whyUnsupported, type ChartObject } from '../chart/collect.ts';
import { withoutCredentials } from '../urls.ts';
import { compare, SAME } from '../crd/compare.ts';
import { readSpec, type CrdSpec } from '../crd/types.ts';
import { storageOf } from '../crd/versions.ts';
import { InputError } from '../errors.ts';
import { ACCEPTANCE, OTHER_OBJECTS } from '../observe/checkout/checkout-source.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import { foreseenRefusalsOf } from '../plan/plain-crd.ts';
import { withPaths } from '../plan/plan.ts';
import { diffResultOf, unguardedActionOf, unguardedResultOf } from '../plan/result.ts';
import type { ChangedCrd, ChangedKustomization } from '../repo/changes/kustomization-changes.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { pathsOf } from '../report/plan-view.ts';
import { counted, describeChanges, describeRefusal } from '../report/wording.ts';
import type { ObjectCheck } from './checker.ts';
import { countAffected, type Compared, type Inventories } from './comparison.ts';
import { changedDefaults } from './defaults.ts';
import { deletionNotes, prunedWithNotes } from './deletions.ts';
import { copyOfManifest } from './inventory.ts';
import type { CrdChangeView, KustomizationView } from './types.ts';
import { settingThatSkips, pruneProtectionOf } from '../flux/apply-settings.ts';
import { applierKindOf, ownerLabelOf, metadataOf } from '../repo/objects.ts';

const UNKNOWN = [OTHER_OBJECTS, ACCEPTANCE];

const RECREATION =
  'under force, Flux answers that rejection by deleting the CRD with all its objects. Switch force off first';

/** What becomes of one CRD. */
interface CrdComparison {
  readonly view?: CrdChangeView;
  readonly check?: ObjectCheck;
  /** The CRD's name, if Flux prunes the CRD. */
  readonly pruned?: string;
  /** The CRD's name, if `force` makes Flux delete the CRD and create it again. */
  readonly recreated?: string;
  /** The CRD's name, if nothing ships the CRD any more and it stays in the cluster. */
  readonly leftBehind?: string;
  /** Why a copy of the CRD could not be read. */
  readonly fault?: string;
}

const specOf = ({ manifest, file }: ChartObject): CrdSpec =>
  readSpec(manifest.readSpec(), `${file}: CRD ${manifest.name}`);

function pairOf(name: string, before: ChartObject | undefined, after: ChartObject): CrdPair {
  const copy = { name, spec: specOf(after), digest: '', templated: false };
  if (!before) return { copy, live: undefined, diffToChart: SAME };
  const spec = specOf(before);
  const live = {
    metadata: { name, uid: '', resourceVersion: '' },
    spec,
    status: { storedVersions: [storageOf(spec)] },
  };
  return { copy, live, diffToChart: compare(live, copy.spec) };
}

function viewOf(pair: CrdPair, affected: number): CrdChangeView {
  const changes = withPaths(pair.diffToChart.changes);
  const reasons = [
    ...(affected > 0 ? [`${counted(affected, 'object')} would be pruned or rejected`] : []),
    ...foreseenRefusalsOf(pair).map(describeRefusal),
  ];
  return {
    name: pair.copy.name,
    action: unguardedActionOf(pair, affected),
    reason: reasons.join('; '),
    templated: false,
    atRisk: [],
    invalid: [],
    ...pathsOf(changes),
    risks: describeChanges(changes),
    defaults: changedDefaults(pair),
  };
}

function compareCrd({ name, before, after, prunedWith, isForced }: ChangedCrd, cluster: Inventories): CrdComparison {
  const { earlier, later, checker } = cluster;
  // A CRD that is new to the Kustomizations may come from a chart.
  const earlierCopy = before ? copyOfManifest(before) : earlier.copyOf(name);
  if (earlierCopy && prunedWith) return { pruned: name, check: checker.checkDeletion(name, specOf(earlierCopy)) };
  if (!after) return later.copyOf(name) ? {} : { leftBehind: name };
  if (earlierCopy && settingThatSkips(applierKindOf(ownerLabelOf(after)), metadataOf(after), {})) return {};

  const laterCopy = copyOfManifest(after);
  const fault = whyUnsupported(laterCopy.manifest);
  if (fault) return { fault: `${after.file}: CRD ${name} cannot be applied: ${fault}` };
  const pair = pairOf(name, earlierCopy, laterCopy);
  if (pair.live && isForced && foreseenRefusalsOf(pair).length > 0)
    return { view: viewOf(pair, 0), recreated: name, check: checker.checkDeletion(name, pair.live.spec) };
  const check = checker.checkChange(pair);
  return { view: viewOf(pair, check?.objects.length ?? 0), check };
}

export function compareKustomization(
  { label, crds, notCompared }: ChangedKustomization,
  cluster: Inventories,
): Compared<KustomizationView> {
  const comparisons = crds.map((crd): CrdComparison => {
    try {
      return compareCrd(crd, cluster);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      return { fault: error.message };
    }
  });
  const views = comparisons.flatMap(({ view }) => view ?? []);
  const checks = comparisons.flatMap(({ check }) => check ?? []);
  const pruned = comparisons.flatMap((comparison) => comparison.pruned ?? []);
  const recreated = comparisons.flatMap((comparison) => comparison.recreated ?? []);
  const deleted = [...pruned, ...recreated];
  const faults = comparisons.flatMap(({ fault }) => fault ?? []);
  const leftBehind = comparisons.flatMap((comparison) => comparison.leftBehind ?? []);
  const actions = views.map(({ action }) => action);
  return {
    kustomization: restoreVariables(label.replace(/^Kustomization /, '')),
    from: null,
    to: null,
    compared: notCompared.length + faults.length === 0,
    result: diffResultOf({
      planResult: unguardedResultOf(actions, notCompared.length === 0),
      affectedObjects: countAffected(checks),
      deletedCrds: deleted.length,
      unreadCrds: faults.length,
      renderFailure: undefined,
    }),
    crds: views,
    checks,
    deleted,
    notes: [
      ...notCompared.map(withoutCredentials),
      ...faults,
      ...deletionNotes(pruned, 'pruning', pruneProtectionOf(applierKindOf(label))),
      ...prunedWithNotes(crds.map(({ prunedWith }) => prunedWith)),
      ...recreated.map((name) => `${name}: ${RECREATION}`),
      ...leftBehind.map((name) => `${name} is no longer applied, and stays in the cluster`),
      ...checks.flatMap(({ notes }) => notes),
    ].map(restoreVariables),
    held: null,
    unknown: actions.some((action) => action !== 'unchanged') || deleted.length > 0 ? UNKNOWN : [],
  };
}
