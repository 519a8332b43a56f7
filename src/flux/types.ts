// The parts of Flux's HelmRelease and source APIs that flux-crds reads. The names are Flux's own.
import type { JsonObject } from '../json.ts';
import type { KubeObject } from '../kube/objects.ts';

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
  readonly observedGeneration?: number;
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

/** The spec of a HelmChart, or of an OCIRepository, which has `url` and `ref`. */
export interface SourceSpec extends Partial<ChartSpec> {
  readonly url?: string;
  readonly ref?: JsonObject;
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

export interface Unsupported {
  /** Names the field, as in `spec.valuesFrom.0.kind must be ConfigMap or Secret`. */
  readonly reason: string;
  /** If the release's source is not known, these are the `namespace/name` that the source may have. */
  readonly possibleSources: readonly string[];
}

export interface HelmRelease extends KubeObject {
  readonly apiVersion: string;
  readonly metadata: KubeObject['metadata'] & { readonly namespace: string };
  readonly spec: {
    /** From Flux 2.10 on, `kind` may be OCIRepository, and `spec` is then that of an OCIRepository. */
    readonly chart?: { readonly kind?: string; readonly spec: SourceSpec };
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
  /** Set by `parseHelmRelease` if the release has a kind or a shape that flux-crds does not know. */
  readonly unsupported?: Unsupported;
}

export interface Artifact {
  readonly url: string;
  readonly digest?: string;
  readonly revision: string;
}

export const SOURCE_KINDS = ['HelmChart', 'OCIRepository', 'ExternalArtifact'] as const;
export type SourceKind = (typeof SOURCE_KINDS)[number];

/** Names a source of any kind, including one that a later Flux adds. */
export interface AnySourceRef {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export interface SourceRef extends AnySourceRef {
  readonly kind: SourceKind;
}

export interface Source extends KubeObject {
  readonly spec?: SourceSpec;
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
  // Sources and Kustomizations come here unparsed, so their conditions may have any shape.
  const conditions: unknown = object.status?.conditions;
  if (!Array.isArray(conditions)) return undefined;
  return (conditions as (Condition | null)[]).find((condition) => condition?.type === type) ?? undefined;
}
