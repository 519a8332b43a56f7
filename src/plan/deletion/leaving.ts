// A CRD leaves a release if Helm has deployed it from a template, and the next revision no longer renders it.
import type { CountedObjects } from '../facts.ts';
import type { CommandResult } from '../result.ts';
import type { Protection } from './uninstall.ts';

export interface LeavingCrd {
  readonly name: string;
  readonly kind: string;
  /** helm-controller uninstalls the release and installs it again, instead of upgrading it. */
  readonly byUninstall: boolean;
  /** Undefined if Helm deletes the CRD. */
  readonly protection: Protection | undefined;
  /** The objects that are deleted with the CRD. They are read only for a CRD without protection. */
  readonly objects?: CountedObjects | { readonly failure: string };
}

/** A deletion is refused if the CRD has objects, or if they cannot be listed. */
export function leavingResultOf({ objects }: LeavingCrd): CommandResult {
  if (!objects) return 'unchanged';
  return 'failure' in objects || objects.count > 0 ? 'refused' : 'changes';
}
