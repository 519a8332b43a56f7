import type { Exclusion } from '../chart/exclusion.ts';
import { hasKeepPolicy } from '../crd/marks.ts';
import type { Marks } from '../crd/types.ts';
import type { Deletion, Facts } from './facts.ts';
import type { Intent } from './intent.ts';

/**
 * Which of a release's templated CRDs an uninstall deletes, with all their objects. Helm goes by the copies in its
 * manifest, whatever the live CRDs say, and a hook is not in that manifest. An excluded CRD is not the sidecar's concern.
 */
export function deletedByUninstall<T extends Marks & { readonly name: string }>(
  templated: readonly T[],
  exclusion?: Exclusion,
): T[] {
  const isHook = ({ annotations }: T): boolean => annotations?.['helm.sh/hook'] !== undefined;
  return templated.filter((crd) => !hasKeepPolicy(crd) && !isHook(crd) && exclusion?.match(crd.name) === undefined);
}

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
