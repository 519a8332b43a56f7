import type { ReleaseId } from '../crd/types.ts';

export type Policy = 'CreateReplace' | 'Create' | 'Skip';

/** What Helm is doing with a release, and the settings under which its CRDs are planned. */
export interface Intent {
  /**
   * `repair` means that Helm has deployed this chart with these values, and may yet test or roll back the release.
   * `narrowing` means that Helm has succeeded, so what only the previous release needed can leave the CRDs.
   */
  readonly kind: 'install' | 'upgrade' | 'going-back' | 'repair' | 'narrowing';
  /** False if only the values differ from what Helm has deployed, or nothing does. */
  readonly newVersion: boolean;
  /** The number of Helm's revision that has this chart, or is about to. */
  readonly revision: number;
  readonly policy: Policy;
  readonly release: ReleaseId;
  readonly chart: { readonly name: string; readonly version: string };
  /** `crds.force` names this chart version, so the user accepts a loss of data. */
  readonly lossAccepted: boolean;
  /** `crds.migrate` allows objects to be rewritten, unchanged, so that they leave old API versions. */
  readonly migrates: boolean;
  /** Helm has applied this chart or is about to, so the sidecar must not write the templated CRDs. */
  readonly templatesLeftToHelm: boolean;
  /** Templated CRDs are applied ahead of Helm. If false, they are only checked. */
  readonly servesTemplates: boolean;
  /** An uninstall is running, or may be. */
  readonly helmIsUninstalling: boolean;
  /** helm-controller overwrites the CRDs of crds/ whenever it installs or upgrades, and the gate can stop it. */
  readonly fluxAppliesCrds: boolean;
  /**
   * The release is treated as the owner of every CRD that no other release owns, even one that it has not adopted yet.
   */
  readonly asOwner: boolean;
}

/** How far Helm has come with a release. */
export interface Progress {
  readonly hasHistory: boolean;
  /** How this chart version relates to the one that Helm last deployed. */
  readonly version: 'new' | 'deployed' | 'back';
  /** Helm has deployed this very chart with these values. */
  readonly deployed: boolean;
  readonly atRest: boolean;
  /** The number of Helm's latest revision, or zero. */
  readonly latestRevision: number;
}

function kindOf({ hasHistory, version, deployed, atRest }: Progress): Intent['kind'] {
  if (deployed) return atRest ? 'narrowing' : 'repair';
  if (version === 'back') return 'going-back';
  return hasHistory ? 'upgrade' : 'install';
}

export function intentOf(progress: Progress, settings: Omit<Intent, 'kind' | 'newVersion' | 'revision'>): Intent {
  const { version, deployed, latestRevision } = progress;
  const revision = deployed ? latestRevision : latestRevision + 1;
  return { ...settings, kind: kindOf(progress), newVersion: version === 'new', revision };
}

export const releaseKeyOf = ({ release }: Intent): string => `${release.namespace}/${release.name}`;

/** Whether Helm has yet to install or upgrade with these inputs. */
export const helmWillAct = ({ kind }: Intent): boolean => kind !== 'repair' && kind !== 'narrowing';

export const fluxIsAboutToOverwrite = (intent: Intent): boolean => intent.fluxAppliesCrds && helmWillAct(intent);
