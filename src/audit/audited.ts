// What `flux-crds audit` reads about each HelmRelease. auditor.ts fills these types, and rules.ts finds faults in them.
import { hasStatus, messageOf } from '../errors.ts';
import type { UnreadChart } from '../observe/cluster/source-charts.ts';
import type { PlannedCrd } from '../plan/plan.ts';

/** Something that an audit could not check. */
export type AuditGap = { readonly crd?: string } & (
  | UnreadChart
  | { readonly cause: 'timeout'; readonly seconds: number }
  /**
   * The source no longer has the deployed chart. `hasRecord` tells whether Helm's record of that chart could be read.
   */
  | { readonly cause: 'moved'; readonly deployed: string; readonly inSource: string; readonly hasRecord: boolean }
  | {
      readonly cause: 'values' | 'render' | 'objects' | 'error';
      readonly message: string;
      readonly forbidden?: boolean;
    }
);

export const gapOf = (cause: 'values' | 'render' | 'objects' | 'error', error: unknown): AuditGap => ({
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
    /** The HelmRelease that the CRD's labels name. */
    readonly origin?: string;
    readonly storage: string;
    readonly storedVersions: readonly string[];
  };
  /** One object that an uninstall would delete along with the CRD. */
  readonly endangered?: string;
}

export interface AuditedRelease {
  /** The HelmRelease, as `namespace/name`. */
  readonly release: string;
  readonly gaps: readonly AuditGap[];
  /** Absent if nothing could be compared. */
  readonly chart?: AuditedChart;
}

export interface AuditedChart {
  readonly name: string;
  readonly version: string;
  readonly cluster: string;
  /** False if Helm has deployed nothing yet, and this is the chart that it is to install. */
  readonly deployed: boolean;
  /** The release has `crds.policy: CreateReplace`. */
  readonly guarded: boolean;
  readonly crds: readonly AuditedCrd[];
}
