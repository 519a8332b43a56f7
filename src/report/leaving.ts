// Adds the CRDs that leave a release to the plan that `flux-crds plan` shows.
import { leavingResultOf, type LeavingCrd } from '../plan/deletion/leaving.ts';
import { worstResult } from '../plan/result.ts';
import { skippedCrdView, type CrdView, type PlanView } from './plan-view.ts';
import { counted } from './wording.ts';

export const hasDeletion = ({ crds }: PlanView): boolean => crds.some(({ action }) => action === 'delete');

const STAYS_BECAUSE = {
  keep: 'it has helm.sh/resource-policy: keep',
  sidecar: 'the sidecar first gives it helm.sh/resource-policy: keep',
};

function reasonOf({ protection, objects, byUninstall }: LeavingCrd): string {
  if (protection) return `it leaves the release and stays in the cluster, because ${STAYS_BECAUSE[protection]}`;
  const cause = byUninstall ? 'the release is uninstalled first' : 'it leaves the release';
  const remedy = byUninstall
    ? 'To keep it, first deploy helm.sh/resource-policy: keep on it, as kustomize/keep-crds does for a release with crds.policy'
    : 'To keep it, first annotate the live CRD with helm.sh/resource-policy=keep';
  if (objects && 'failure' in objects) return `${cause}, so Helm deletes it, and ${objects.failure}. ${remedy}`;
  if (!objects?.count) return `${cause}, so Helm deletes it. It has no objects`;
  return `${cause}, so Helm deletes it with ${counted(objects.count, 'object')}. ${remedy}`;
}

function viewOf(crd: LeavingCrd): CrdView {
  const { name, kind, protection, objects } = crd;
  const isInUse = objects && 'count' in objects && objects.count > 0;
  return {
    ...skippedCrdView(name, reasonOf(crd)),
    action: protection ? 'unchanged' : 'delete',
    templated: true,
    atRisk: isInUse ? [{ path: kind, count: objects.count, objects: objects.objects, exemption: null }] : [],
  };
}

/** A CRD that moves from templates/ to crds/ has a row already, which gives way only to a deletion. */
export function withLeavingCrds(view: PlanView, leaving: readonly LeavingCrd[]): PlanView {
  const rows = new Map(view.crds.map((crd) => [crd.name, crd]));
  for (const crd of leaving) {
    const isPlanned = (rows.get(crd.name)?.action ?? 'skipped') !== 'skipped';
    if (!isPlanned || !crd.protection) rows.set(crd.name, viewOf(crd));
  }
  return {
    ...view,
    result: worstResult([view.result, ...leaving.map(leavingResultOf)]),
    crds: [...rows.values()].sort((a, b) => (a.name < b.name ? -1 : 1)),
  };
}
