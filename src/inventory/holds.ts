// Reads whether the sidecar holds a HelmRelease, and why, from what it and helm-controller have left on the release.
import { annotationStateOf } from '../flux/state-annotation.ts';
import { conditionOf, type HelmRelease } from '../flux/types.ts';

export interface Hold {
  /** The gate's answer, which is only shown and never interpreted. Absent until helm-controller has asked the gate. */
  readonly answer?: string;
  /** The CRDs that the hold is about. Empty if it is about the whole release. */
  readonly crds: readonly string[];
}

/** helm-controller ends the Ready condition with the status line of the failed download, in parentheses. */
const STATUS_LINE = /409 flux-crds: (.*?)\)?$/s;

/** The sidecar notes a hold in `flux-crds/state`. A release that only shares a held source has just the Ready condition. */
export function holdOn(release: HelmRelease): Hold | undefined {
  const answer = STATUS_LINE.exec(conditionOf(release, 'Ready')?.message ?? '')?.[1];
  const { held, holdCauses } = annotationStateOf(release);
  if (answer === undefined && !held) return undefined;
  return { answer, crds: [...new Set(holdCauses.flatMap(({ crds }) => crds))] };
}
