// The parts of Flux's HelmRelease and source APIs that flux-crds reads. The names are Flux's own.
import type { JsonObject } from '../json.ts';
import type { KubeObject } from '../kube/objects.ts';

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
}

export interface ValuesReference {
  readonly kind: 'ConfigMap' | 'Secret';
  readonly name: string;
  readonly valuesKey?: string;
  readonly targetPath?: string;
  readonly literal?: boolean;
  readonly optional?: boolean;
}

export interface ChartSpec {
  readonly chart: string;
  readonly version?: string;
  readonly sourceRef: { readonly kind: string; readonly name: string; readonly namespace?: string };
  readonly reconcileStrategy?: string;
  readonly valuesFiles?: readonly string[];
  readonly ignoreMissingValuesFiles?: boolean;
  readonly verify?: { readonly provider?: string; readonly secretRef?: { readonly name: string } };
}

export interface KustomizePatch {
  readonly patch?: string;
  readonly target?: { readonly group?: string; readonly kind?: string; readonly name?: string };
}

/** One revision of the Helm release, from the HelmRelease's `status.history`. */
export interface Snapshot {
  readonly name?: string;
  readonly namespace?: string;
  readonly version?: number;
  readonly status?: string;
  readonly chartName?: string;
  readonly chartVersion?: string;
  readonly configDigest?: string;
}

/** What `spec.install` and `spec.upgrade` have in common. */
interface HelmAction {
  readonly crds?: string;
  readonly disableHooks?: boolean;
  readonly strategy?: { readonly name?: string };
  readonly remediation?: {
    readonly retries?: number;
    readonly remediateLastFailure?: boolean;
    readonly strategy?: string;
  };
}

export interface HelmRelease extends KubeObject {
  readonly apiVersion: string;
  readonly metadata: KubeObject['metadata'] & { readonly namespace: string };
  readonly spec: {
    readonly chart?: { readonly spec: ChartSpec };
    readonly chartRef?: { readonly kind: string; readonly name: string; readonly namespace?: string };
    readonly suspend?: boolean;
    readonly releaseName?: string;
    readonly targetNamespace?: string;
    readonly storageNamespace?: string;
    readonly serviceAccountName?: string;
    readonly kubeConfig?: {
      readonly secretRef?: { readonly name: string; readonly key?: string };
      readonly configMapRef?: object;
    };
    readonly dependsOn?: readonly { readonly name: string; readonly namespace?: string; readonly readyExpr?: string }[];
    readonly driftDetection?: {
      readonly mode?: string;
      readonly ignore?: readonly { readonly paths: readonly string[]; readonly target?: KustomizePatch['target'] }[];
    };
    readonly install?: HelmAction & { readonly serverSideApply?: boolean };
    readonly upgrade?: HelmAction & {
      readonly serverSideApply?: string;
      readonly preserveValues?: boolean;
      readonly chartNameChangeStrategy?: string;
    };
    readonly values?: JsonObject;
    readonly valuesFrom?: readonly ValuesReference[];
    readonly commonMetadata?: {
      readonly labels?: Record<string, string>;
      readonly annotations?: Record<string, string>;
    };
    readonly postRenderStrategy?: string;
    readonly postRenderers?: readonly { readonly kustomize?: { readonly patches?: readonly KustomizePatch[] } }[];
  };
  readonly status?: {
    readonly observedGeneration?: number;
    readonly conditions?: readonly Condition[];
    readonly lastAttemptedGeneration?: number;
    readonly lastAttemptedRevision?: string;
    readonly lastAttemptedRevisionDigest?: string;
    readonly lastAttemptedConfigDigest?: string;
    readonly storageNamespace?: string;
    readonly lastHandledReconcileAt?: string;
    readonly lastHandledForceAt?: string;
    readonly lastHandledResetAt?: string;
    readonly observedPostRenderersDigest?: string;
    readonly observedCommonMetadataDigest?: string;
    readonly history?: readonly Snapshot[];
  };
}

export interface Artifact {
  readonly url: string;
  readonly digest?: string;
  readonly revision: string;
}

export const SOURCE_KINDS = ['HelmChart', 'OCIRepository', 'ExternalArtifact'] as const;
export type SourceKind = (typeof SOURCE_KINDS)[number];

export interface SourceRef {
  readonly kind: SourceKind;
  readonly namespace: string;
  readonly name: string;
}

export interface Source extends KubeObject {
  readonly spec?: Partial<ChartSpec>;
  readonly status?: {
    readonly observedGeneration?: number;
    readonly conditions?: readonly Condition[];
    readonly artifact?: Artifact;
  };
}

export function conditionOf(
  object: { status?: { conditions?: readonly Condition[] } },
  type: string,
): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}
