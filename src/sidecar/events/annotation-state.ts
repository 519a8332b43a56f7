// The content of the annotation `flux-crds/state` on a HelmRelease. It keeps a warning from being repeated, and a held
// release from being forgotten, when the sidecar restarts. Clusters have these keys stored, so they must not change.
import * as z from 'zod/mini';
import { MigrationRecord } from '../../report/migrated.ts';
import { isUnreported, report, type Report } from '../../report/report.ts';
import { UnsentEvent, InterruptedWrites } from './unsent.ts';

export const MOST_STORED_IDS = 100;

const AnnotationState = z.object({
  /** The ids of the warnings that have been sent and still apply. */
  said: z._default(z.array(z.string()), []),
  /** helm-controller was turned away at the gate, and is yet to be woken. */
  held: z._default(z.boolean(), false),
  /** The warning that helm-controller has bypassed the gate has been sent. */
  bypassed: z._default(z.boolean(), false),
  /** Only earlier versions of the sidecar add to these two keys. They are kept until their events have been sent. */
  owed: z._default(z.array(UnsentEvent), []),
  writing: z.optional(InterruptedWrites),
  /** The migrations that have begun, and whose old versions have not been removed yet. */
  migrating: z._default(z.array(MigrationRecord), []),
  /** The ids of the CRD schemas for which the release has been retried since it was last Ready. */
  retriedWith: z._default(z.array(z.string()), []),
});
export type AnnotationState = z.infer<typeof AnnotationState>;

export function decode(text: string | null): AnnotationState {
  try {
    return AnnotationState.parse(JSON.parse(text ?? '{}'));
  } catch {
    return decode(null); // Someone has edited the annotation. At worst a warning is sent again.
  }
}

export function encode({
  said,
  held,
  bypassed,
  owed,
  writing,
  migrating,
  retriedWith,
}: AnnotationState): string | null {
  const text = JSON.stringify({
    said: said.length > 0 ? [...new Set(said)].sort() : undefined,
    held: held || undefined,
    bypassed: bypassed || undefined,
    owed: owed.length > 0 ? owed : undefined,
    writing,
    migrating: migrating.length > 0 ? migrating : undefined,
    retriedWith: retriedWith.length > 0 ? retriedWith : undefined,
  });
  return text === '{}' ? null : text;
}

/** What one reconcile has found, as far as it concerns events and the annotation. */
export interface ReconcileReports {
  readonly reports: readonly Report[];
  /** The reconcile compared everything, so an earlier warning that is not among `reports` no longer applies. */
  readonly complete: boolean;
  /** Here and in `bypassed`, undefined keeps the stored value. */
  readonly turnedAway: boolean | undefined;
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
  { reports, complete, turnedAway, bypassed }: ReconcileReports,
): AnnotationState {
  return {
    ...state,
    said: [...new Set([...(complete ? [] : state.said), ...reports.flatMap(({ causes }) => causes)])].slice(
      -MOST_STORED_IDS,
    ),
    held: turnedAway ?? state.held,
    bypassed: bypassed ?? state.bypassed,
  };
}
