// The reports on an uninstall that would delete templated CRDs and their objects.
import type { Deletion, Uninstall } from '../plan/facts.ts';
import type { Plan } from '../plan/plan.ts';
import { brief, report, type Report } from './report.ts';
import { forceFor, IN_GIT, listOf } from './wording.ts';

/** The component leaves a release without the annotation alone. */
const PROTECT = 'add the component kustomize/keep-crds, with crds.policy on the release';

const lossOf = ({ crd, object }: NonNullable<Deletion['inUse']>): string =>
  `delete the CRD ${crd} with all its objects, such as ${object}`;

/** The state is the same whichever CRDs there are, since one remedy protects them all. */
const unprotectedReport = (message: string, { unprotected }: Deletion): Report =>
  report('CRDUnprotected', message, { state: 'unprotected', formerState: unprotected });

function warningReports(deletion: Deletion): Report[] {
  const { inUse, unprotected } = deletion;
  if (!inUse) return [];
  const others = unprotected.filter((name) => name !== inUse.crd);
  const message = brief((most) => {
    // The CRD that is in use is the first of the names.
    const named = most > 1 ? listOf(others, most - 1) : `${others.length} more`;
    const also = others.length > 0 ? ` Nor would it keep ${named}.` : '';
    return `An uninstall of this release would ${lossOf(inUse)}.${also} To prevent that, set the chart's own value that keeps CRDs, or ${PROTECT}.`;
  });
  return [unprotectedReport(message, deletion)];
}

function holdReport(cause: string, remedy: string, setting: string, deletion: Deletion, { intent }: Plan): Report {
  const { inUse, failure, unprotected } = deletion;
  const effect = inUse
    ? `That would ${lossOf(inUse)}`
    : `What that would delete cannot be checked: ${failure?.message ?? ''}`;
  const held = report(
    inUse ? 'CRDChangeRefused' : 'CRDNotCompared',
    `${cause}. ${effect}. ${remedy}. Or lose the objects with ${forceFor(intent)} ${IN_GIT}.`,
    { holds: true, state: [setting, unprotected] },
  );
  // The hold and the warning share a remedy, so the warning's id is stored too, and it is not sent after a revert.
  return { ...held, causes: [...held.causes, unprotectedReport('', deletion).id] };
}

/** Records the loss in a reinstall that `crds.force` lets through. */
function acceptedReinstall({ inUse, failure, reinstall = '' }: Uninstall, { kind, intent }: Plan): Report[] {
  if (kind === 'hold' || !intent.lossAccepted || (!inUse && !failure)) return [];
  const effect = inUse ? `That will ${lossOf(inUse)}` : `What that deletes was not checked: ${failure?.message ?? ''}`;
  const message = `The change of ${reinstall} makes helm-controller uninstall the release first. ${effect}. ${forceFor(intent)} accepts that loss.`;
  return [report('CRDChangeRisky', message, { state: ['reinstall', reinstall, intent.revision] })];
}

/** Reports a hold if an uninstall may be about to happen, and otherwise a warning. */
export function uninstallReports(plan: Plan): Report[] {
  const { uninstall, remediation, uninstallCause: heldFor } = plan;
  if (heldFor === 'reinstall' && uninstall?.reinstall) {
    const cause = `The change of ${uninstall.reinstall} makes helm-controller uninstall the release first`;
    const remedy = `Revert the change; then ${PROTECT}, and let that deploy; then make the change again`;
    return [holdReport(cause, remedy, uninstall.reinstall, uninstall, plan)];
  }
  if (heldFor === 'remediation' && remediation) {
    const setting = `spec.${remediation.action}.remediation`;
    const cause = `If the ${remediation.action} fails, ${setting} uninstalls the release`;
    return [holdReport(cause, `To prevent that, ${PROTECT}`, setting, remediation, plan)];
  }
  if (!uninstall) return [];
  return uninstall.reinstall ? acceptedReinstall(uninstall, plan) : warningReports(uninstall);
}
