import { baseVersion } from '../flux/annotations.ts';
import type { Plan } from '../plan/plan.ts';
import { report, type Report } from './report.ts';
import { IN_GIT, listOf, MOST_CRDS } from './wording.ts';

const PROTECT = "add the component kustomize/keep-crds, or set the chart's own value that keeps CRDs";

/** What an uninstall would delete: a hold if one is about to happen, and otherwise a warning. */
export function uninstallReports(plan: Plan): Report[] {
  const { reinstall = '', unprotected = [], inUse, failure } = plan.uninstall ?? {};
  const loss = inUse && `delete the CRD ${inUse.crd} with all its objects, such as ${inUse.object}`;
  if (plan.kind === 'hold' && plan.reinstall) {
    const cause = `The change of ${reinstall} makes helm-controller uninstall the release first`;
    const effect = loss ? `That would ${loss}` : `What that would delete cannot be checked: ${failure?.message ?? ''}`;
    const remedy = `Revert the change; then ${PROTECT}, and let that deploy; then make the change again`;
    const force = `Or accept the loss with the annotation crds.force: "${baseVersion(plan.intent.chart.version)}" ${IN_GIT}`;
    const reason = loss ? 'CRDChangeRefused' : 'CRDNotCompared';
    return [
      report(reason, `${cause}. ${effect}. ${remedy}. ${force}.`, { holds: true, state: [reinstall, unprotected] }),
    ];
  }
  if (!loss || reinstall) return [];
  const others = unprotected.filter((name) => name !== inUse.crd);
  const also = others.length > 0 ? ` Nor would it keep ${listOf(others, MOST_CRDS)}.` : '';
  const message = `An uninstall of this release would ${loss}.${also} To prevent that, ${PROTECT}.`;
  return [report('CRDUnprotected', message, { state: unprotected })];
}
