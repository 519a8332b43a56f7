// Starting kustomize takes longer than building a small folder. So folders that cannot affect each other are built in
// one run, as the bases of one kustomization, and the origin of each object tells whose it is.
import type { StagedFolder } from './staging.ts';

/** kustomize takes quadratic time in the objects of one run. */
const MAX_BATCH_BYTES = 256 * 1024;

/**
 * These fields would reach into the other folders, or count only at the top. Without them, kustomize follows a name
 * across folders only in built-in kinds such as a Deployment, which has no bearing on CRDs.
 */
const GLOBAL_FIELDS = ['configurations', 'crds', 'sortOptions'];

export const withBases = (staged: StagedFolder): StagedFolder[] => [staged, ...staged.bases.flatMap(withBases)];

export const canShareRun = (staged: StagedFolder): boolean =>
  !staged.needsSchema &&
  staged.bytes <= MAX_BATCH_BYTES &&
  !withBases(staged).some(({ fields }) => GLOBAL_FIELDS.some((key) => key in fields));

/** Two builds of one path, such as those of OLD and NEW, would have the same objects, which kustomize refuses. */
export function fitsInto(batch: readonly StagedFolder[], staged: StagedFolder): boolean {
  if (batch.reduce((sum, { bytes }) => sum + bytes, staged.bytes) > MAX_BATCH_BYTES) return false;
  const origins = new Set(withBases(staged).map(({ origin }) => origin));
  return !batch.flatMap(withBases).some(({ origin }) => origins.has(origin));
}
