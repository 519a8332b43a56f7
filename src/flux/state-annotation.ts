// The annotation `flux-crds/state` on a HelmRelease. It keeps a warning from being repeated, and a held release from
// being forgotten, when the sidecar restarts. Clusters have these keys stored, so they must not change.
import * as z from 'zod/mini';
import type { HelmRelease } from './types.ts';

export const STATE_ANNOTATION = 'flux-crds/state';

const MigrationRecord = z.object({
  crd: z.string(),
  from: z.array(z.string()),
  /** The key is absent if no object was stored in those versions, and only managedFields named them. */
  to: z.optional(z.string()),
  objects: z.number(),
});
export type MigrationRecord = z.infer<typeof MigrationRecord>;

const HoldCause = z.object({
  /** The kind of a `Refusal`, or of another cause in src/plan/release/hold-causes.ts. */
  kind: z.string(),
  /** The API version that the cause is about, if it is about one. */
  version: z.optional(z.string()),
  crds: z.array(z.string()),
});
export type HoldCause = z.infer<typeof HoldCause>;

/** Other keys are ignored, and go with the next write. Format 2 left undelivered events in `owed` and `writing`. */
const AnnotationState = z.object({
  /** The ids of the warnings that have been sent and still apply. */
  said: z._default(z.array(z.string()), []),
  /** helm-controller was turned away at the gate, and is yet to be woken. */
  held: z._default(z.boolean(), false),
  /** Why the release is held. The list is empty if the hold is about no single CRD, or an earlier sidecar noted it. */
  holdCauses: z._default(z.array(HoldCause), []),
  /** The warning that helm-controller has bypassed the gate has been sent. */
  bypassed: z._default(z.boolean(), false),
  /** The migrations that have begun, and whose old versions have not been removed yet. */
  migrating: z._default(z.array(MigrationRecord), []),
  /** The ids of the CRD schemas for which the release has been retried since it was last Ready. */
  retriedWith: z._default(z.array(z.string()), []),
});
export type AnnotationState = z.infer<typeof AnnotationState>;

/** Reads the release's `flux-crds/state`. An annotation that someone has garbled counts as empty. */
export function annotationStateOf({ metadata }: HelmRelease): AnnotationState {
  try {
    return AnnotationState.parse(JSON.parse(metadata.annotations?.[STATE_ANNOTATION] ?? '{}'));
  } catch {
    return AnnotationState.parse({});
  }
}

/** Returns the value of the annotation. Without anything to note, that is null, which removes the annotation. */
export function encodeState(state: AnnotationState): string | null {
  // Parsing puts the keys in the schema's order, so that equal states have the same text.
  const sorted = AnnotationState.parse({ ...state, said: [...new Set(state.said)].sort() });
  const noted = Object.entries(sorted).filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));
  return noted.length > 0 ? JSON.stringify(Object.fromEntries(noted)) : null;
}
