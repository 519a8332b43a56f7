import type { CrdPair } from '../plan/crd-pair.ts';
import type { Intent, Policy } from '../plan/intent.ts';
import type { Situation } from '../plan/write-permission.ts';
import type { CollectedCrds, ReleaseChart } from './collector.ts';
import type { FactSource } from './fact-source.ts';
import type { WarningChecks } from './warning-checks.ts';

/** What the caller of `observe` chooses. */
export interface ObserveOptions {
  readonly policy: Policy;
  readonly situation: Situation;
  /** The chart counts as the next version of the CRDs that no other release owns, whether or not they were adopted. */
  readonly asOwner?: boolean;
  /** How long the checks that only feed a warning may take in all. Without a limit they run to their end. */
  readonly warningChecksMs?: number;
  /** Receives each CRD that was parsed, before and after the change. The facts keep no schemas. */
  readonly onCrdPair?: (pair: CrdPair) => void;
}

/** What the parts of one run of `observe` share. */
export interface ObserveContext extends Pick<CollectedCrds, 'render'>, Pick<ObserveOptions, 'onCrdPair'> {
  readonly source: FactSource;
  readonly chart: ReleaseChart;
  readonly intent: Intent;
  readonly warningChecks: WarningChecks;
}
