// The kinds of finding. rules.ts and release-rules.ts find them, and src/report/audit.ts has the words for them.
import type { NamedClaim } from '../inventory/claims.ts';
import type { FailedApply } from '../inventory/failed-applies.ts';
import type { Gap } from '../inventory/gaps.ts';
import type { Hold } from '../inventory/holds.ts';
import type {
  AuditedChart,
  AuditedCrd,
  AuditedRelease,
  ShippedCrd,
  UnrenderedObjects,
  UnservedKind,
} from './audited.ts';

/** One release's copy of a CRD, with the live CRD if that is reported on. */
export interface Copy {
  readonly release: AuditedRelease;
  readonly chart: AuditedChart;
  readonly shipped: ShippedCrd;
  readonly live: AuditedCrd | undefined;
}

/** `release` is the HelmRelease that a finding is filed under, and `crd` is null in a finding about all of that release. */
export type Finding = { readonly crd: string | null; readonly release?: AuditedRelease } & (
  | { readonly kind: 'held'; readonly release: AuditedRelease; readonly hold: Hold }
  | { readonly kind: 'unreadable' | 'terminating' | 'invalid' | 'old-version'; readonly live: AuditedCrd }
  | { readonly kind: 'locked'; readonly unserved: UnservedKind }
  | { readonly kind: 'failing'; readonly failure: FailedApply }
  /** Without `applier`, it is an uninstall of the release that would delete the object. */
  | { readonly kind: 'unprotected'; readonly object: string; readonly applier?: NamedClaim }
  | (Copy & { readonly kind: 'outdated' | 'missing'; readonly otherOwner: string | undefined })
  | { readonly kind: 'not-rendered'; readonly release: AuditedRelease; readonly objects: UnrenderedObjects }
  | (Copy & { readonly kind: 'shared'; readonly others: readonly string[]; readonly copies: readonly Copy[] })
  | {
      readonly kind: 'orphaned';
      readonly live: AuditedCrd;
      readonly formerOwner: NonNullable<AuditedCrd['formerOwner']>;
      /** The releases that may ship the CRD, because their charts could not be read. */
      readonly unreadReleases: readonly string[];
    }
  | { readonly kind: 'unused-force'; readonly version: string; readonly isDeployed: boolean }
  | { readonly kind: 'not-compared'; readonly gap: Gap }
);

export type FindingKind = Finding['kind'];

export const notCompared = (gap: Gap): Finding => ({ kind: 'not-compared', crd: gap.crd ?? null, gap });
