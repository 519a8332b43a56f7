// Works out from a release's `flux-crds/state` which reports are new, and what the annotation holds once they are sent.
import type { AnnotationState, HoldCause } from '../../flux/state-annotation.ts';
import { isUnreported, report, type Report } from '../../report/report.ts';

export const MOST_STORED_IDS = 100;

/** What one reconcile has found, as far as it concerns events and the annotation. */
export interface ReconcileReports {
  readonly reports: readonly Report[];
  /** The reconcile compared everything, so an earlier warning that is not among `reports` no longer applies. */
  readonly complete: boolean;
  /** Here and in the fields below, undefined keeps the stored value. */
  readonly turnedAway: boolean | undefined;
  readonly holdCauses?: readonly HoldCause[];
  readonly bypassed: boolean | undefined;
}

const BYPASSED = report(
  'CRDConfigInvalid',
  'helm-controller attempted this release without passing the gate, so its CRDs may have come after Helm. Check that SOURCE_CONTROLLER_LOCALHOST and SOURCE_WATCHER_LOCALHOST are set on the manager container, and that the release has a source of its own.',
);

/** The reports that have not been sent yet. Each becomes one event. */
export function unsentReports(state: AnnotationState, { reports, bypassed }: ReconcileReports): Report[] {
  const fresh = reports.filter((found) => isUnreported(found, state.said));
  return bypassed && !state.bypassed ? [...fresh, BYPASSED] : fresh;
}

/** The annotation's state once the reports have been sent. */
export function withReports(
  state: AnnotationState,
  { reports, complete, turnedAway, holdCauses, bypassed }: ReconcileReports,
): AnnotationState {
  const held = turnedAway ?? state.held;
  return {
    ...state,
    said: [...new Set([...(complete ? [] : state.said), ...reports.flatMap(({ causes }) => causes)])].slice(
      -MOST_STORED_IDS,
    ),
    held,
    holdCauses: held ? [...(holdCauses ?? state.holdCauses)] : [],
    bypassed: bypassed ?? state.bypassed,
  };
}
