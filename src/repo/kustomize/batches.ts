// Starting kustomize takes longer than building a small folder. So folders that cannot affect each other are built in
// one run, as the bases of one kustomization, and the origin of each object tells whose it is.
import { parseJson, type JsonObject } from '../../json.ts';
import { asYaml, stagedName } from './copies.ts';
import type { StagedFolder } from './staging.ts';

/** kustomize takes quadratic time in the objects of one run. */
const MAX_BATCH_BYTES = 256 * 1024;

/**
 * These fields would reach into the other folders, or count only at the top. Without them, kustomize follows a name
 * across folders only in built-in kinds such as a Deployment, which has no bearing on CRDs.
 */
const GLOBAL_FIELDS = ['configurations', 'crds', 'sortOptions'];

export const withBases = (staged: StagedFolder): StagedFolder[] => [staged, ...staged.bases.flatMap(withBases)];

function hasGlobalField({ files }: StagedFolder): boolean {
  const fields = parseJson(files.get('kustomization.yaml')?.data.toString() ?? '') as JsonObject;
  return GLOBAL_FIELDS.some((key) => key in fields);
}

interface Batch {
  readonly folders: StagedFolder[];
  /** Two builds of one path, such as those of OLD and NEW, would have the same objects, which kustomize refuses. */
  origins: ReadonlySet<string>;
  bytes: number;
}

export function batchesOf(folders: readonly StagedFolder[]): StagedFolder[][] {
  const alone: StagedFolder[][] = [];
  const batches: Batch[] = [];
  for (const folder of folders) {
    if (folder.needsSchema || folder.bytes > MAX_BATCH_BYTES || withBases(folder).some(hasGlobalField)) {
      alone.push([folder]);
      continue;
    }
    const origins = new Set(withBases(folder).map(({ origin }) => origin));
    const hasRoom = (other: Batch): boolean =>
      other.bytes + folder.bytes <= MAX_BATCH_BYTES && other.origins.isDisjointFrom(origins);
    let batch = batches.find(hasRoom);
    if (!batch) batches.push((batch = { folders: [], origins, bytes: 0 }));
    batch.folders.push(folder);
    batch.origins = batch.origins.union(origins);
    batch.bytes += folder.bytes;
  }
  return [...alone, ...batches.map((batch) => batch.folders)];
}

/** Returns the kustomization that has these folders as its bases. */
export function parentOf(bases: readonly StagedFolder[]): StagedFolder {
  const origin = 'several folders';
  const data = asYaml({ resources: bases.map(({ name }) => `../${name}`), buildMetadata: ['originAnnotations'] });
  const files = new Map([['kustomization.yaml', { origin, data }]]);
  const name = stagedName('k', origin, data);
  return { name, origin, files, bases, missingBases: [], missingFiles: [], bytes: 0, needsSchema: false };
}
