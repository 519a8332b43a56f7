// The parts of Flux's HelmRelease and source APIs that flux-crds reads. The names are Flux's own. A schema here must take
// whatever Flux's own does, or a sound release would be held.
import * as z from 'zod/mini';
import { isObject, type JsonObject } from '../json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { count, flag, listOf, mapOf, optionalMap, StringMap, text, unchecked } from './parse-object.ts';
import type { ObjectReference } from './references.ts';

export const Condition = mapOf({
  type: z.string(),
  status: unchecked(),
  reason: text,
  message: text,
  observedGeneration: unchecked<number>(),
});
export type Condition = z.infer<typeof Condition>;

export const VALUES_REFERENCE_FIELDS = {
  kind: z.enum(['ConfigMap', 'Secret']),
  name: z.string(),
  valuesKey: text,
  targetPath: text,
  literal: flag,
  optional: flag,
};
const ValuesReference = mapOf(VALUES_REFERENCE_FIELDS);
export type ValuesReference = z.infer<typeof ValuesReference>;

/** The spec of a HelmChart, or of an OCIRepository, which has `url` and `ref`. */
const SourceSpec = mapOf({
  chart: text,
  version: unchecked(),
  sourceRef: optionalMap({ kind: unchecked(), name: unchecked(), namespace: text }),
  reconcileStrategy: unchecked(),
  valuesFiles: listOf(z.string()),
  ignoreMissingValuesFiles: unchecked<boolean>(),
  verify: unchecked<{ provider?: string; secretRef?: { name: string } }>(),
  url: text,
  ref: unchecked<JsonObject>(),
});
export type SourceSpec = z.infer<typeof SourceSpec>;

/** A patch keeps only these two fields, because a `path` would make kustomize read a file or a URL. */
const KustomizePatch = z.object({ patch: text, target: StringMap });
export type KustomizePatch = z.infer<typeof KustomizePatch>;

/** What `spec.install` and `spec.upgrade` have in common. */
const ACTION_FIELDS = {
  crds: text,
  disableHooks: flag,
  strategy: unchecked<{ name?: string }>(),
  remediation: optionalMap({
    retries: unchecked<number>(),
    remediateLastFailure: unchecked<boolean>(),
    strategy: unchecked(),
  }),
};

/** The API server takes anything as `spec.values`, and helm-controller ignores what is not a map. */
const Values = z.transform((values) => (isObject(values) ? values : undefined));

/** The fields that bear on CRDs, in a checkout as in a cluster. */
export const SPEC_FIELDS = {
  /** From Flux 2.10 on, `kind` may be OCIRepository, and `spec` is then that of an OCIRepository. */
  chart: optionalMap({ kind: text, spec: SourceSpec }),
  chartRef: optionalMap({ kind: z.string(), name: z.string(), namespace: text }),
  releaseName: text,
  targetNamespace: text,
  storageNamespace: text,
  serviceAccountName: text,
  install: optionalMap({ ...ACTION_FIELDS, serverSideApply: unchecked<boolean>() }),
  upgrade: optionalMap({
    ...ACTION_FIELDS,
    serverSideApply: unchecked(),
    preserveValues: unchecked<boolean>(),
    chartNameChangeStrategy: unchecked(),
  }),
  values: z.optional(z.pipe(z.unknown(), Values)),
  valuesFrom: listOf(ValuesReference),
  commonMetadata: optionalMap({ labels: StringMap, annotations: StringMap }),
  postRenderStrategy: unchecked(),
  postRenderers: listOf(mapOf({ kustomize: optionalMap({ patches: listOf(KustomizePatch) }) })),
};

/** A release in a cluster has further fields that flux-crds reads. */
export const LiveSpec = mapOf({
  ...SPEC_FIELDS,
  suspend: flag,
  kubeConfig: optionalMap({
    secretRef: optionalMap({ name: z.string(), key: text }),
    configMapRef: unchecked<object>(),
  }),
  dependsOn: listOf(mapOf({ name: z.string(), namespace: text, readyExpr: text })),
  driftDetection: optionalMap({
    mode: unchecked(),
    ignore: listOf(mapOf({ paths: z.array(z.string()), target: StringMap })),
  }),
});

/** One revision of the Helm release, from the HelmRelease's `status.history`. */
const Snapshot = mapOf({
  name: text,
  namespace: text,
  version: count,
  status: unchecked(),
  chartName: text,
  chartVersion: text,
  configDigest: unchecked(),
  lastDeployed: unchecked(),
});
export type Snapshot = z.infer<typeof Snapshot>;

export const ReleaseStatus = mapOf({
  observedGeneration: unchecked<number>(),
  conditions: listOf(Condition),
  history: listOf(Snapshot),
  storageNamespace: text,
  lastAttemptedGeneration: unchecked<number>(),
  lastAttemptedRevision: text,
  lastAttemptedRevisionDigest: unchecked(),
  lastAttemptedConfigDigest: unchecked(),
  lastHandledReconcileAt: unchecked(),
  lastHandledForceAt: unchecked(),
  lastHandledResetAt: unchecked(),
  observedPostRenderersDigest: unchecked(),
  observedCommonMetadataDigest: unchecked(),
});

export interface Unsupported {
  /** Names the field, as in `spec.valuesFrom.0.kind must be ConfigMap or Secret`. */
  readonly reason: string;
  /** If the release's source is not known, these are the `namespace/name` that the source may have. */
  readonly possibleSources: readonly string[];
}

export interface HelmRelease extends KubeObject {
  readonly apiVersion: string;
  readonly metadata: KubeObject['metadata'] & { readonly namespace: string };
  readonly spec: z.infer<typeof LiveSpec>;
  readonly status?: z.infer<typeof ReleaseStatus>;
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

export interface SourceRef extends ObjectReference {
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
