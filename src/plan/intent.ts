import type { ReleaseId } from '../crd/types.ts';

export type Policy = 'CreateReplace' | 'Create' | 'Skip';

/** Why a release's CRDs are looked at, and under which settings. */
export interface Intent {
  /**
   * `repair`: Helm has deployed these inputs, and may yet test them or roll them back. `narrowing`: it has succeeded,
   * so what only the earlier release needed can go.
   */
  readonly kind: 'install' | 'upgrade' | 'going-back' | 'repair' | 'narrowing';
  /** False if only the values differ from what Helm has deployed, or nothing does. */
  readonly newVersion: boolean;
  readonly policy: Policy;
  readonly release: ReleaseId;
  readonly chart: { readonly name: string; readonly version: string };
  readonly lossAccepted: boolean;
  /** Objects may be rewritten, unchanged, so that an old API version can go. */
  readonly migrates: boolean;
  /** Helm has acted on these inputs or is about to, so its templated CRDs are not ours to write. */
  readonly templatesLeftToHelm: boolean;
  /** Otherwise templated CRDs are only checked. */
  readonly servesTemplates: boolean;
  /** An install, an upgrade or a rollback is running. */
  readonly helmIsBusy: boolean;
  /** An uninstall is running, or may be. */
  readonly helmIsUninstalling: boolean;
  /** helm-controller would apply crds/ itself, and the gate can stop it. */
  readonly fluxAppliesCrds: boolean;
  /** The chart counts as the next version of the CRDs that no other release owns, whether or not they were adopted. */
  readonly asOwner: boolean;
}

/** How far Helm has come with a release. */
export interface Progress {
  readonly hasHistory: boolean;
  /** This chart version, against the one that Helm last deployed. */
  readonly version: 'new' | 'deployed' | 'back';
  /** Helm has deployed this very chart with these values. */
  readonly deployed: boolean;
  readonly atRest: boolean;
}

function kindOf({ hasHistory, version, deployed, atRest }: Progress): Intent['kind'] {
  if (deployed) return atRest ? 'narrowing' : 'repair';
  if (version === 'back') return 'going-back';
  return hasHistory ? 'upgrade' : 'install';
}

export function intentOf(progress: Progress, settings: Omit<Intent, 'kind' | 'newVersion'>): Intent {
  return { ...settings, kind: kindOf(progress), newVersion: progress.version === 'new' };
}

/** Whether Helm has yet to install or upgrade with these inputs. */
export const helmWillAct = ({ kind }: Intent): boolean => kind !== 'repair' && kind !== 'narrowing';
