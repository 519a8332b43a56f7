import { hasStatus, messageOf } from '../errors.ts';
import type { PlannedCrd } from '../plan/plan.ts';

/** Something that an audit could not check. */
export type AuditGap = { readonly crd?: string } & (
  | { readonly cause: 'no-chart' }
  | { readonly cause: 'timeout'; readonly seconds: number }
  | { readonly cause: 'no-artifact'; readonly source: string }
  /** The source offers another chart than the deployed one. */
  | { readonly cause: 'moved'; readonly deployed: string; readonly offered: string; readonly hasRecord: boolean }
  | {
      readonly cause: 'download' | 'values' | 'render' | 'objects' | 'error';
      readonly message: string;
      readonly forbidden?: boolean;
    }
);

export const gapOf = (cause: Extract<AuditGap, { message: string }>['cause'], error: unknown): AuditGap => ({
  cause,
  message: messageOf(error),
  forbidden: hasStatus(error, 403),
});

export interface AuditedCrd {
  readonly name: string;
  readonly templated: boolean;
  /** Absent if the release's copy is not known, or is excluded. */
  readonly planned?: PlannedCrd;
  readonly live?: {
    readonly uid: string;
    /** The HelmRelease that its labels name. */
    readonly origin?: string;
    readonly storage: string;
    readonly storedVersions: readonly string[];
  };
  /** One object that an uninstall would delete with it. */
  readonly endangered?: string;
}

/** All that the findings on one HelmRelease rest on. */
export interface Audited {
  /** As `namespace/name`. */
  readonly release: string;
  readonly gaps: readonly AuditGap[];
  /** Absent if nothing could be compared. */
  readonly chart?: AuditedChart;
}

export interface AuditedChart {
  readonly name: string;
  readonly version: string;
  readonly cluster: string;
  /** Otherwise it is the one that Helm is to install. */
  readonly deployed: boolean;
  /** The release has `crds.policy: CreateReplace`. */
  readonly guarded: boolean;
  readonly crds: readonly AuditedCrd[];
}
