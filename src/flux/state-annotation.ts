import { isObject, parseJson } from '../json.ts';
import type { HelmRelease } from './types.ts';

/** Events expire, so the sidecar keeps what it has said of a release on the release. Without anything to note, there is none. */
export const STATE_ANNOTATION = 'flux-crds/state';

/** Whether the sidecar has noted that it turned helm-controller away. An annotation that someone has garbled notes nothing. */
export function isNotedAsHeld({ metadata }: HelmRelease): boolean {
  try {
    const state = parseJson(metadata.annotations?.[STATE_ANNOTATION] ?? '{}');
    return isObject(state) && state.held === true;
  } catch {
    return false;
  }
}
