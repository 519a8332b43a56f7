// Compares the CRDs that Kustomizations apply. No sidecar guards those, so Flux applies NEW's copy as it is.
import { whyUnsupported } from '../chart/collect.ts';
import { compare, SAME } from '../crd/compare.ts';
import { foreseeRejection } from '../crd/rejection.ts';
import { InputError } from '../errors.ts';
import { pruneProtectionOf, settingThatSkips } from '../flux/apply-settings.ts';
import { ACCEPTANCE, asLive, OTHER_OBJECTS, specOf } from '../observe/checkout/checkout-source.ts';
import { plainActionOf } from '../plan/plain-crd.ts';
import { withPaths } from '../plan/plan.ts';
import { diffResultOf, resultOfActions, worstResult } from '../plan/result.ts';
import type { ChangedCrd, ChangedKustomization } from '../repo/changes/kustomization-changes.ts';
import { applierKindOf, isCrd, metadataOf, ownerLabelOf } from '../repo/objects.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { plainCrdView } from '../report/plain-crd.ts';
import { describeChanges } from '../report/wording.ts';
import { withoutCredentials } from '../urls.ts';
import type { ObjectCheck } from './checker.ts';
import { countAffected, type Compared, type Inventories } from './comparison.ts';
import { detailsOf } from './details.ts';
import { deletionNotes } from './deletions.ts';
import { copyOfManifest } from './inventory.ts';
import type { CrdChangeView, KustomizationView } from './types.ts';
import { causeOf } from '../repo/changes/deleted-objects.ts';
import { settingThatFreezes } from '../repo/changes/pruning.ts';

const UNKNOWN = [OTHER_OBJECTS, ACCEPTANCE];

const RECREATION =
  'under force, the CRD is deleted with all its objects if the API server rejects the change, as it does when a version goes that was ever stored. Switch force off first';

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

function compareCrd({ name, before, after, deletion, isForced }: ChangedCrd, cluster: Inventories): CrdComparison {
  const { earlier, later, checker } = cluster;
  // A CRD that is new to the Kustomizations may come from a chart.
  const earlierCopy = before ? copyOfManifest(before) : earlier.copyOf(name);
  if (earlierCopy && deletion) return { pruned: name, check: checker.checkDeletion(name, specOf(earlierCopy)) };
  if (!after) return later.copyOf(name) ? {} : { leftBehind: name };
  if (earlierCopy && settingThatSkips(applierKindOf(ownerLabelOf(after)), metadataOf(after), {})) return {};

  const laterCopy = copyOfManifest(after);
  const fault = whyUnsupported(laterCopy.manifest);
  if (fault) return { fault: `${after.file}: CRD ${name} cannot be applied: ${fault}` };
  const live = earlierCopy && asLive(earlierCopy);
  const spec = specOf(laterCopy);
  const comparison = live ? compare(live, spec) : SAME;
  const pair = { copy: { name, spec, digest: '', templated: false }, live, diffToChart: comparison };
  const rejection = foreseeRejection(live?.spec, spec);
  const facts = { name, exists: live !== undefined, comparison, dryRun: rejection ? { rejection } : undefined };
  const viewWith = (affectedManifests = 0): CrdChangeView => ({
    ...plainCrdView({ ...facts, affectedManifests }),
    // A plan lists no risks for a change that it refuses, and a reviewer wants to see all of them.
    risks: describeChanges(withPaths(comparison.changes)),
    ...detailsOf(pair),
  });
  // Git does not show `status.storedVersions`, which may list any version that the CRD has had.
  const mayBeRejected = plainActionOf(facts) === 'refused' || Boolean(comparison.retirement?.removed.length);
  if (live && isForced && mayBeRejected)
    return { view: viewWith(), recreated: name, check: checker.checkDeletion(name, live.spec) };
  const check = checker.checkChange(pair);
  return { view: viewWith(check?.objects.length), check };
}

/** Explains the pruning of a CRD, where its removal from its Kustomization does not. */
function causeNotes({ before, deletion }: ChangedCrd): string[] {
  if (!before || !deletion) return [];
  const frozenBy = settingThatFreezes(before);
  const isPlainRemoval = isCrd(deletion.pruned) && deletion.when === 'new';
  return [
    ...(isPlainRemoval ? [] : [`The cause is that ${causeOf(deletion, before)}`]),
    ...(frozenBy ? [`Under ${frozenBy}, no annotation in Git reaches the live CRD, so take that setting off too`] : []),
  ];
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
  const all = <Key extends keyof CrdComparison>(key: Key): NonNullable<CrdComparison[Key]>[] =>
    comparisons.map((comparison) => comparison[key]).filter((value) => value != null);
  const deleted = [...all('pruned'), ...all('recreated')];
  const checks = all('check');
  const ofCrds = resultOfActions(all('view').map(({ action }) => action));
  return {
    kustomization: restoreVariables(label.replace(/^Kustomization /, '')),
    from: null,
    to: null,
    compared: notCompared.length + all('fault').length === 0,
    result: diffResultOf({
      // A change that could not be compared is never `unchanged`.
      planResult: worstResult([ofCrds, notCompared.length > 0 ? 'changes' : 'unchanged']),
      affectedObjects: countAffected(checks),
      deletedCrds: deleted.length,
      unreadCrds: all('fault').length,
      renderFailure: undefined,
    }),
    crds: all('view'),
    checks,
    deleted,
    notes: [
      ...notCompared.map(withoutCredentials),
      ...all('fault'),
      ...deletionNotes(all('pruned'), 'pruning', pruneProtectionOf(applierKindOf(label))),
      ...new Set(crds.flatMap(causeNotes)),
      ...all('recreated').map((name) => `${name}: ${RECREATION}`),
      ...all('leftBehind').map((name) => `${name} is no longer applied, and stays in the cluster`),
      ...checks.flatMap(({ notes }) => notes),
    ].map(restoreVariables),
    held: null,
    unknown: ofCrds !== 'unchanged' || deleted.length > 0 ? UNKNOWN : [],
  };
}
