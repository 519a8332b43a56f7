import type { Uninstall } from './facts.ts';
import type { Intent } from './intent.ts';

/** Whether helm-controller is about to uninstall the release first, and that may delete objects. */
export function reinstallHolds(uninstall: Uninstall | undefined, { forced, policy }: Intent): boolean {
  if (!uninstall?.reinstall || forced || policy === 'Skip') return false;
  return uninstall.inUse !== undefined || uninstall.failure !== undefined;
}
