// Compares the CRDs that Kustomizations apply. No sidecar guards those, so Flux applies NEW's copy as it is.
import { withoutCredentials } from '../chart/pull.ts';
import { compare, SAME } from '../crd/compare.ts';
import { withoutDescriptions } from '../crd/descriptions.ts';
import { readSpec, type CrdSpec } from '../crd/types.ts';
import { storageOf } from '../crd/versions.ts';
import { InputError } from '../errors.ts';
import type { CrdPair } from '../plan/crd-pair.ts';
import { withPaths } from '../plan/plan.ts';
import { diffResultOf, unguardedActionOf, unguardedResultOf } from '../plan/result.ts';
import type { Changes } from '../repo/changes.ts';
import type { ChangedCrd, ChangedKustomization } from '../repo/kustomization-changes.ts';
import type { ObjectIndex, RepoObject } from '../repo/objects.ts';
import { restoreVariables } from '../repo/unknown.ts';
import { pathsOf } from '../report/plan-view.ts';
import { counted, describeChanges } from '../report/wording.ts';
import { affectedObjects, deletedObjects, joinChecked } from './objects.ts';
import type { KustomizationView } from './types.ts';

const UNKNOWN = ['objects that are not in the checkout', 'whether the API server accepts the CRDs'];
const PROTECT_FIRST = 'To keep it, deploy kustomize.toolkit.fluxcd.io/prune: disabled on it first';

type CrdFindings = Pick<KustomizationView, 'crds' | 'objects' | 'checked' | 'deleted' | 'notes'> & {
  readonly isUnread?: true;
};
const NOTHING: CrdFindings = { crds: [], objects: [], checked: {}, deleted: [], notes: [] };

const specOf = ({ spec, file, name }: RepoObject): CrdSpec =>
  withoutDescriptions(readSpec(spec, `${file}: CRD ${name}`));

function pairOf(name: string, before: RepoObject | undefined, after: RepoObject): CrdPair {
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

function compareCrd({ name, before, after, isPruned }: ChangedCrd, objectIndex: ObjectIndex): CrdFindings {
  if (before && isPruned) {
    const notes = [`${name} is pruned, and all its objects with it. ${PROTECT_FIRST}`];
    return { ...NOTHING, objects: deletedObjects(specOf(before), objectIndex), deleted: [name], notes };
  }
  if (!after) return { ...NOTHING, notes: [`${name} is no longer applied, and stays in the cluster`] };

  const pair = pairOf(name, before, after);
  const { objects, notes, checked } = affectedObjects(pair, objectIndex);
  const action = unguardedActionOf(pair, objects.length);
  const changes = withPaths(pair.diffToChart.changes);
  const lostVersions = pair.diffToChart.storedVersionsRemoved.join(', ');
  const reasons = [
    ...(objects.length > 0 ? [`${counted(objects.length, 'object')} would be pruned or rejected`] : []),
    ...(lostVersions ? [`the API server rejects it while ${lostVersions} is in status.storedVersions`] : []),
  ];
  const view = { name, action, reason: reasons.join('; '), templated: false, atRisk: [], invalid: [] };
  return {
    crds: [{ ...view, ...pathsOf(changes), risks: describeChanges(changes) }],
    objects,
    checked,
    deleted: [],
    notes,
  };
}

function compareKustomization(
  { label, crds, notCompared }: ChangedKustomization,
  objectIndex: ObjectIndex,
): KustomizationView {
  const findings = crds.map((crd): CrdFindings => {
    try {
      return compareCrd(crd, objectIndex);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      return { ...NOTHING, notes: [error.message], isUnread: true };
    }
  });
  const views = findings.flatMap((found) => found.crds);
  const objects = findings.flatMap((found) => found.objects);
  const deleted = findings.flatMap((found) => found.deleted);
  const unreadCrds = findings.filter(({ isUnread }) => isUnread).length;
  const planResult = unguardedResultOf(
    views.map(({ action }) => action),
    notCompared.length === 0,
  );
  return {
    kustomization: restoreVariables(label.replace(/^Kustomization /, '')),
    from: null,
    to: null,
    compared: notCompared.length + unreadCrds === 0,
    result: diffResultOf({
      planResult,
      affectedObjects: objects.length,
      deletedCrds: deleted.length,
      unreadCrds,
      renderFailure: undefined,
    }),
    crds: views,
    objects,
    checked: joinChecked(findings),
    deleted,
    notes: [...notCompared.map(withoutCredentials), ...findings.flatMap((found) => found.notes)].map(restoreVariables),
    held: null,
    unknown: views.some(({ action }) => action !== 'unchanged') || deleted.length > 0 ? UNKNOWN : [],
  };
}

export const compareKustomizations = ({ kustomizations, objectIndex }: Changes): KustomizationView[] =>
  kustomizations.map((kustomization) => compareKustomization(kustomization, objectIndex));
