// The kinds of finding. release-rules.ts and crd-rules.ts find them, and src/report/audit.ts has the words for them.
import type { ViolationCount } from '../crd/violation-counts.ts';
import type { NamedClaim } from '../inventory/claims.ts';
import type { ClusterCrd } from '../inventory/cluster-crds.ts';
import type { FailedApply } from '../inventory/failed-applies.ts';
import type { Gap } from '../inventory/gaps.ts';
import type { Hold } from '../inventory/holds.ts';
import type { User } from '../inventory/users.ts';
import type { PlannedChange } from '../plan/plan.ts';
import type { UnrenderedObjects, UnservedKind } from './audited.ts';

/** Who can bring a CRD up to the chart's copy. `helm` is for a template, and `flux` for helm-controller's own crds/. */
export type CatchUp =
  | { readonly by: 'install' | 'helm' | 'flux' | 'sidecar' | 'nobody' }
  | { readonly by: 'other-owner'; readonly owner: string };

/** How a release's templated CRDs can be kept. The component acts only on a release that has `crds.policy`. */
export type Protection =
  | { readonly by: 'value'; readonly value: string }
  | { readonly by: 'component'; readonly needsPolicy: boolean }
  | { readonly by: 'annotation'; readonly applier: NamedClaim };

export interface Orphan {
  readonly formerOwner: NamedClaim & { readonly exists: boolean };
  /** Undefined if the objects could not be listed. */
  readonly count: number | undefined;
  readonly examples: readonly string[];
  readonly hasFinalizers: boolean;
  readonly users: readonly User[];
  /** The releases that may ship the CRD, because their charts could not be read. */
  readonly unreadReleases: readonly string[];
}

/** `crd` is null in a finding about a whole release. */
export type AuditFinding = { readonly crd: string | null } & (
  | { readonly kind: 'held'; readonly hold: Hold }
  | { readonly kind: 'unreadable'; readonly cause: string; readonly webhook: ClusterCrd['webhook'] }
  | { readonly kind: 'locked'; readonly unserved: UnservedKind }
  | { readonly kind: 'terminating'; readonly objectWithFinalizer: string | undefined }
  | { readonly kind: 'failing'; readonly failure: FailedApply }
  | { readonly kind: 'unprotected'; readonly object: string; readonly protection: Protection }
  | { readonly kind: 'outdated'; readonly lacks: readonly PlannedChange[]; readonly catchUp: CatchUp }
  | { readonly kind: 'missing'; readonly catchUp: CatchUp }
  | { readonly kind: 'invalid'; readonly violations: readonly ViolationCount[] }
  | { readonly kind: 'not-rendered'; readonly objects: UnrenderedObjects }
  /** `templatedBy` has the releases whose copy is a template, and `hasCopyInCrds` tells whether any other is in crds/. */
  | {
      readonly kind: 'shared';
      readonly others: readonly string[];
      readonly templatedBy: readonly string[];
      readonly hasCopyInCrds: boolean;
    }
  | { readonly kind: 'orphaned'; readonly orphan: Orphan }
  | { readonly kind: 'old-version'; readonly old: readonly string[]; readonly storage: string }
  | { readonly kind: 'unused-force'; readonly version: string; readonly isDeployed: boolean }
  | { readonly kind: 'not-compared'; readonly gap: Gap }
);

export type FindingKind = AuditFinding['kind'];

export const notCompared = (gap: Gap): AuditFinding => ({ kind: 'not-compared', crd: gap.crd ?? null, gap });
