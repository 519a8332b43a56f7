import type { Expectation } from '../crd/expectation.ts';
import {
  HELM_NAME,
  HELM_NAMESPACE,
  helmReleaseOf,
  hasKeepPolicy,
  originLabels,
  RESOURCE_POLICY,
  STAMP_CHART,
  STAMP_DIGEST,
} from '../crd/marks.ts';
import type { CrdMetadata } from '../crd/types.ts';
import type { CrdWrite } from '../crd/write.ts';
import type { Facts } from './facts.ts';
import { helmWillAct, type Intent } from './intent.ts';
import type { Judged } from './judge.ts';
import { rejectionHolds, writeOf } from './crd-under-review.ts';
import { isSkip, isWrite, type Migration } from './verdict.ts';

export interface MetadataPatch {
  readonly resourceVersion?: string;
  readonly labels?: Record<string, string>;
  readonly annotations: Record<string, string | null>;
}

/** If the cluster refuses a step that is not essential, that is reported and the release goes on. */
export type Step = { readonly name: string; readonly essential: boolean } & (
  | { readonly kind: 'mark'; readonly patch: MetadataPatch }
  /** Without an expectation only the metadata changes, and there is nothing to wait for. */
  | { readonly kind: 'write'; readonly write: CrdWrite; readonly expectation: Expectation | undefined }
  /** It goes on after the other steps are done. Helm waits for an essential one. */
  | { readonly kind: 'migrate'; readonly migration: Migration }
  | { readonly kind: 'await'; readonly expectation: Expectation }
);

/** Helm deletes a CRD that leaves its manifest, unless the live one says to keep it. */
export const KEEP: MetadataPatch = { annotations: { [RESOURCE_POLICY]: 'keep' } };

/** Whether Helm is about to delete this CRD, given that it is not templated. */
export function isExposed(live: CrdMetadata, intent: Intent): boolean {
  const helm = helmReleaseOf(live);
  const { helmName, helmNamespace } = intent.release;
  return helmWillAct(intent) && helm?.name === helmName && helm.namespace === helmNamespace && !hasKeepPolicy(live);
}

/** What a live CRD that is not written still needs. */
function patchFor(crd: Judged, live: CrdMetadata, { release }: Intent): MetadataPatch | undefined {
  // Helm takes a CRD that it renders over from any owner, and could then delete it.
  const helmTakesIt = crd.templated && !crd.lookedUp;
  if (live.deletionTimestamp || (crd.owner.kind === 'other' && !helmTakesIt)) return undefined;
  if (!isSkip(crd.verdict, 'older') || crd.owner.kind !== 'nobody') return hasKeepPolicy(live) ? undefined : KEEP;
  const earlier = [STAMP_CHART, STAMP_DIGEST, HELM_NAME, HELM_NAMESPACE];
  return {
    // Adopting depends on who owned the CRD. Protecting it does not.
    resourceVersion: live.resourceVersion,
    labels: originLabels(release),
    annotations: { ...KEEP.annotations, ...Object.fromEntries(earlier.map((key) => [key, null])) },
  };
}

function stepsFor(crd: Judged, intent: Intent): Step[] {
  const { name, verdict, content, live } = crd;
  const exposed = live !== undefined && !crd.templated && isExposed(live.metadata, intent);
  if (isWrite(verdict) && content) {
    const expectation = verdict.action === 'relabel' ? undefined : content.expectation;
    const essential = exposed || rejectionHolds(crd, intent);
    return [{ kind: 'write', name, essential, write: writeOf(crd, content), expectation }];
  }
  if (!live) return [];
  const patch = patchFor(crd, live.metadata, intent);
  const pending = live.unserved?.lacksBundle === false && !live.metadata.deletionTimestamp && live.unserved.expectation;
  return [
    ...(patch ? [{ kind: 'mark', name, essential: exposed, patch } as const] : []),
    ...(pending ? [{ kind: 'await', name, essential: true, expectation: pending } as const] : []),
  ];
}

export function stepsOf(crds: readonly Judged[], { owned, rendered }: Facts, intent: Intent): Step[] {
  if (intent.policy === 'Skip') return [];
  const migrations = crds.flatMap(({ name, verdict }): Step[] =>
    verdict.action === 'migrate'
      ? [{ kind: 'migrate', name, essential: verdict.first, migration: verdict.migration }]
      : [],
  );
  // The other CRDs wait with Helm, since what is checked afterwards may yet hold the release.
  if (migrations.some(({ essential }) => essential)) return migrations;
  const shipped = new Set(crds.map(({ name }) => name));
  const unshipped = owned.flatMap(({ metadata: live, excluded }): Step[] =>
    shipped.has(live.name) || excluded || hasKeepPolicy(live) || live.annotations?.['helm.sh/hook']
      ? []
      : [{ kind: 'mark', name: live.name, essential: rendered && isExposed(live, intent), patch: KEEP }],
  );
  const ours = crds.filter(({ appliedBy, verdict }) => !appliedBy && verdict.action !== 'migrate');
  return [...unshipped, ...ours.flatMap((crd) => stepsFor(crd, intent)), ...migrations];
}
