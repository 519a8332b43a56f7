import type { Deletion, Facts } from './facts.ts';
import type { Intent } from './intent.ts';

/** Why an uninstall may be near: a changed name makes helm-controller reinstall, or a failure would be remediated. */
export type UninstallCause = 'reinstall' | 'remediation';

const mayDeleteObjects = (deletion: Deletion | undefined): boolean =>
  deletion?.inUse !== undefined || deletion?.failure !== undefined;

/** The uninstall for which the release is held, if any. No gate request comes between a failure and its remediation. */
export function uninstallHold(
  { uninstall, remediation }: Facts,
  { lossAccepted, policy }: Intent,
): UninstallCause | undefined {
  if (lossAccepted || policy === 'Skip') return undefined;
  if (uninstall?.reinstall && mayDeleteObjects(uninstall)) return 'reinstall';
  return mayDeleteObjects(remediation) ? 'remediation' : undefined;
}
