import {
  HELM_NAME,
  HELM_NAMESPACE,
  isKept,
  originLabels,
  RESOURCE_POLICY,
  STAMP_CHART,
  STAMP_DIGEST,
} from './marks.ts';
import type { Situation, Subject, Verdict } from './verdict.ts';

export interface Judged {
  readonly subject: Subject;
  readonly verdict: Verdict;
  /** Versions that stay served until Helm has succeeded. */
  readonly retiring: readonly string[];
}

export const isWrite = (verdict: Verdict): verdict is Extract<Verdict, { drift: boolean }> => 'drift' in verdict;
export const isObjection = (verdict: Verdict): verdict is Extract<Verdict, { holds: boolean }> => 'holds' in verdict;

/** Whether the cluster is to differ from crds/ on purpose, which helm-controller's own CRD handling would undo. */
export function isWithheld({ subject, verdict, retiring }: Judged): boolean {
  if (subject.templated || subject.live?.final.same !== false) return false;
  return retiring.length > 0 || verdict.action === 'skip' || isObjection(verdict);
}

/**
 * The writes that go ahead. A hold stops them all. A refusal that lets the release through stops the other upgrades,
 * but not what Helm needs in order to go on: missing CRDs, and repairs.
 */
export function allowedWrites<T extends Judged>(crds: readonly T[], held: boolean): T[] {
  const objected = crds.some(({ verdict }) => isObjection(verdict));
  return crds.filter(
    ({ verdict }) => !held && isWrite(verdict) && (!objected || verdict.action !== 'upgrade' || verdict.drift),
  );
}

export interface MetadataPatch {
  readonly labels?: Record<string, string>;
  readonly annotations: Record<string, string | null>;
}

export const KEEP: MetadataPatch = { annotations: { [RESOURCE_POLICY]: 'keep' } };

/** What a live CRD that is not applied still needs. */
export function metadataPatch(
  { subject: { live, templated }, verdict }: Judged,
  { policy, release }: Situation,
): MetadataPatch | undefined {
  // Helm takes a templated CRD over from any owner, and could then delete it.
  if (!live || policy === 'Skip' || (live.owner.kind === 'other' && !templated)) return undefined;
  if (verdict.action === 'skip' && verdict.why === 'older' && live.owner.kind === 'nobody') {
    const earlier = [STAMP_CHART, STAMP_DIGEST, HELM_NAME, HELM_NAMESPACE];
    return {
      labels: originLabels(release),
      annotations: { ...KEEP.annotations, ...Object.fromEntries(earlier.map((key) => [key, null])) },
    };
  }
  return isKept(live.marks) ? undefined : KEEP;
}
