// Turns the verdicts on a release's CRDs into the steps that src/apply carries out.
import type { Expectation } from '../crd/expectation.ts';
import {
  HELM_NAME,
  HELM_NAMESPACE,
  helmReleaseOf,
  hasKeepPolicy,
  isHook,
  originLabels,
  RESOURCE_POLICY,
  STAMP_CHART,
  STAMP_DIGEST,
  hasMarks,
} from '../crd/marks.ts';
import type { CrdMetadata } from '../crd/types.ts';
import type { CrdWrite } from '../crd/write.ts';
import { APPLIER_LABELS } from '../inventory/claims.ts';
import type { Facts } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';
import type { JudgedCrd } from './judge.ts';
import { rejectionHolds, writeOf } from './crd-under-review.ts';
import { isSkip, isWrite, type Migration } from './verdict.ts';

export interface MetadataPatch {
  readonly resourceVersion?: string;
  readonly labels?: Record<string, string | null>;
  readonly annotations: Record<string, string | null>;
}

/** If the cluster refuses a step that is not essential, that is reported and the release goes on. */
export type Step = { readonly name: string; readonly essential: boolean } & (
  | { readonly kind: 'mark'; readonly patch: MetadataPatch }
  /** Without an expectation only the metadata changes, and there is nothing to wait for. */
  | { readonly kind: 'write'; readonly write: CrdWrite; readonly expectation: Expectation | undefined }
  /** A migration runs in the background after the other steps are done. Helm waits for an essential one. */
  | { readonly kind: 'migrate'; readonly migration: Migration }
  /** The step writes nothing, and waits until the API server serves the CRD. */
  | { readonly kind: 'await'; readonly expectation: Expectation }
);

/** Helm deletes a CRD that leaves its manifest, unless the live one says to keep it. */
export const KEEP: MetadataPatch = { annotations: { [RESOURCE_POLICY]: 'keep' } };

/** Whether Helm is about to delete this CRD, which it once applied and which the chart no longer templates. */
export function helmWouldDelete(live: CrdMetadata, intent: Intent): boolean {
  const helm = helmReleaseOf(live);
  const { helmName, helmNamespace } = intent.release;
  const isInThisRelease = helm?.name === helmName && helm.namespace === helmNamespace;
  return helmWillAct(intent) && isInThisRelease && !hasKeepPolicy(live);
}

const removalOf = (keys: readonly string[]): Record<string, null> => Object.fromEntries(keys.map((key) => [key, null]));

/** The labels and annotations that a live CRD needs although its spec is not written. */
function patchFor(crd: JudgedCrd, live: CrdMetadata, { release }: Intent): MetadataPatch | undefined {
  // Helm takes a CRD that it renders over from any owner, and could then delete it.
  const helmTakesIt = crd.templated && !crd.lookedUp;
  if (live.deletionTimestamp || (crd.owner.kind === 'other' && !helmTakesIt)) return undefined;
  if (!isSkip(crd.verdict, 'older') || crd.owner.kind !== 'nobody') return hasKeepPolicy(live) ? undefined : KEEP;
  const staleKeys = [STAMP_CHART, STAMP_DIGEST, HELM_NAME, HELM_NAMESPACE];
  const staleLabels = APPLIER_LABELS.filter((key) => live.labels?.[key] && !crd.copy.labels?.[key]);
  return {
    // An adoption is valid only while the CRD has no other owner, so this patch fails if the CRD has changed.
    resourceVersion: live.resourceVersion,
    labels: { ...originLabels(release), ...removalOf(staleLabels) },
    annotations: { ...KEEP.annotations, ...removalOf(staleKeys) },
  };
}

function stepsFor(crd: JudgedCrd, intent: Intent): Step[] {
  const { name, verdict, content, live } = crd;
  const atRisk = live !== undefined && !crd.templated && helmWouldDelete(live.metadata, intent);
  if (isWrite(verdict) && content) {
    const expectation = verdict.action === 'relabel' ? undefined : content.expectation;
    // If a write has had no dry run, its rejection must end the work, so that the plan is made again with one.
    const isNeeded = content.shape.kind !== 'shared' && rejectionHolds(crd, intent);
    const essential = atRisk || isNeeded || crd.dryRun?.unknown !== undefined;
    return [{ kind: 'write', name, essential, write: writeOf(crd, content), expectation }];
  }
  if (!live) return [];
  const patch = patchFor(crd, live.metadata, intent);
  const steps: Step[] = patch ? [{ kind: 'mark', name, essential: atRisk, patch }] : [];
  if (live.unserved?.lacksBundle === false && !live.metadata.deletionTimestamp)
    steps.push({ kind: 'await', name, essential: true, expectation: live.unserved.expectation });
  return steps;
}

/** Keeps Helm from deleting the release's CRDs that the chart no longer ships. */
function stepsForUnshipped(crds: readonly JudgedCrd[], { owned, rendered }: Facts, intent: Intent): Step[] {
  // A CRD that is now only a hook leaves Helm's manifest, just as if the chart had dropped it.
  const shipped = new Set(crds.filter(({ appliedBy }) => !appliedBy).map(({ name }) => name));
  return owned.flatMap(({ metadata: live, excluded }) => {
    if (shipped.has(live.name) || excluded || hasKeepPolicy(live) || isHook(live)) return [];
    return { kind: 'mark', name: live.name, essential: rendered && helmWouldDelete(live, intent), patch: KEEP };
  });
}

/** The patches that a live CRD needs before Helm or the sidecar writes its spec. */
function preparationsFor({ name, live, excluded }: JudgedCrd, { remediation }: Facts, { release }: Intent): Step[] {
  const steps: Step[] = [];
  // An empty patch makes the API server record the storage version, before Helm or a write moves storage away from it.
  if (live?.storageUnrecorded && !live.diffToChart.same && !excluded)
    steps.push({ kind: 'mark', name, essential: false, patch: { annotations: {} } });
  // The guard knows a CRD by its labels, and an install may fail and be uninstalled before Helm has set them.
  const labels = originLabels(release);
  if (live && remediation?.leftToGuard?.includes(name) && !hasMarks(live.metadata, { labels }))
    steps.push({ kind: 'mark', name, essential: true, patch: { labels, annotations: {} } });
  return steps;
}

export function stepsOf(crds: readonly JudgedCrd[], facts: Facts, intent: Intent): Step[] {
  if (intent.policy === 'Skip') return [];
  const migrations = crds.flatMap(({ name, verdict, routineMigration }): Step[] => {
    const { migration, first } = verdict.action === 'migrate' ? verdict : { migration: routineMigration, first: false };
    return migration ? [{ kind: 'migrate', name, essential: first, migration }] : [];
  });
  // The other CRDs are not written yet, because the checks after the migration may still hold the release.
  if (migrations.some(({ essential }) => essential)) return migrations;
  const toApply = crds.filter(({ appliedBy, verdict }) => !appliedBy && verdict.action !== 'migrate');
  return [
    ...stepsForUnshipped(crds, facts, intent),
    ...crds.flatMap((crd) => preparationsFor(crd, facts, intent)),
    ...toApply.flatMap((crd) => stepsFor(crd, intent)),
    ...migrations,
  ];
}
