// The JSON form of `flux-crds status`, from which the table is made too.
import type { CrdState, CrdStatus } from '../../audit/states.ts';
import { STAMP_CHART } from '../../crd/marks.ts';
import type { Claim } from '../../inventory/claims.ts';
import { keyOf } from '../../kube/objects.ts';
import { describeFinding, messageOfFinding, type ReportScope } from '../../report/audit.ts';
import { describeTransition } from '../../report/status.ts';
import type { ColoredLine } from '../terminal.ts';

export interface Reference {
  readonly kind: string;
  /** `namespace/name`, or for the kind `other` a description. */
  readonly name: string;
}

/** This form is public API: fields may be added, and none is removed or renamed. */
export interface CrdView {
  readonly name: string;
  readonly owner: Reference | null;
  readonly shippedBy: readonly Reference[];
  readonly chart: string | null;
  readonly versions: {
    readonly served: readonly string[];
    readonly storage: string | null;
    readonly stored: readonly string[];
  };
  readonly objects: number | null;
  readonly state: CrdState;
  readonly message: string;
}

const STATES_IN_RED: readonly CrdState[] = ['held', 'unreadable', 'locked', 'terminating', 'failing'];

export function colorOf(state: CrdState): ColoredLine['color'] {
  if (state === 'ok') return 'green';
  return STATES_IN_RED.includes(state) ? 'red' : 'yellow';
}

export const referenceTo = (claim: Claim): Reference => ({
  kind: claim.kind,
  name: claim.kind === 'other' ? claim.description : keyOf(claim),
});

function messageOf({ state, transition, findings: [worst] }: CrdStatus, scope: ReportScope): string {
  if (state === transition?.state) return describeTransition(transition);
  return worst ? messageOfFinding(describeFinding(worst, scope)) : '';
}

export function crdView(status: CrdStatus, scope: ReportScope): CrdView {
  const { name, state, live, findings } = status;
  // The inventory has only the live CRDs, so the shippers of a missing one are known from its findings.
  const missing = findings.flatMap((finding) => (finding.kind === 'missing' ? finding : []));
  const [chartOfMissing] = missing.map(({ chart }) => `${chart.name}@${chart.version}`);
  const { served = [], storage = null, stored = [] } = live?.crd ?? {};
  return {
    name,
    owner: live?.owner ? referenceTo(live.owner) : null,
    shippedBy: live
      ? live.shippers.map(({ deployer }) => referenceTo(deployer))
      : missing.map(({ release }) => ({ kind: 'HelmRelease', name: release.release })),
    // A CRD whose owner has deployed no chart may still have the sidecar's annotation.
    chart: (live ? (live.deployer?.chart ?? live.crd.metadata.annotations?.[STAMP_CHART]) : chartOfMissing) ?? null,
    versions: { served, storage, stored },
    objects: live?.unreadable === undefined ? (live?.objects.count ?? null) : null,
    state,
    message: messageOf(status, scope),
  };
}
