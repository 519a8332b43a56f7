// The options of `observe`, and the values that its parts share while they read one release.
import type { CrdPair } from '../plan/form/crd-pair.ts';
import type { Intent, Policy } from '../plan/intent.ts';
import type { Situation } from '../plan/release/write-permission.ts';
import type { CollectedCrds, ReleaseChart } from './collector.ts';
import type { FactSource } from './fact-source.ts';
import type { WarningChecks } from './warning-checks.ts';

export interface ObserveOptions {
  readonly policy: Policy;
  readonly situation: Situation;
  /** The release counts as the owner of each CRD that no other release owns, even if it has yet to adopt the CRD. */
  readonly asOwner?: boolean;
  /** How long the checks that only feed a warning may take in all. Without a limit they run to their end. */
  readonly warningChecksMs?: number;
  /** Receives the live spec and the chart's copy of each CRD that was parsed, because the facts keep no schemas. */
  readonly onCrdPair?: (pair: CrdPair) => void;
}

export interface ObserveContext extends Pick<CollectedCrds, 'render'>, Pick<ObserveOptions, 'onCrdPair'> {
  readonly source: FactSource;
  readonly chart: ReleaseChart;
  readonly intent: Intent;
  readonly warningChecks: WarningChecks;
}
