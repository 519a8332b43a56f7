// Describes the parts of a checkout that could not be read, each with a digest of all that it is built from.
import { CutShortError } from '../chart/render/process.ts';
import { labelOf, readReference } from '../flux/references.ts';
import { asObject, asString, digestOf } from '../json.ts';
import { variableSourcesOf } from './config-data.ts';
import { mayApplyKustomizations, type StagedFolder } from './kustomize/staging.ts';
import type { ObjectIndex, RepoObject } from './objects.ts';
import { providersOf } from './operator/inputs.ts';
import { readProblemOf, type ReadProblem } from './problems.ts';
import type { Remote } from './remote/addresses.ts';
import type { Sources } from './sources/sources.ts';
import { fromRoot, GapError, type Gap, type Tree } from './sources/tree.ts';
import { UndefinedSourceError } from './unknown.ts';

/** A Kustomization or a ResourceSet that could not be built, or a remote base that one was built without. */
export interface UnreadPart {
  /** The problem's subject is the label of the Kustomization or the ResourceSet. */
  readonly problem: ReadProblem;
  /** A digest of all that the part is built from. Undefined if the part is not excused even while that stays the same. */
  readonly digest: string | undefined;
  /** For a remote base, a digest of its address. */
  readonly base?: string;
  readonly needs: Needs;
}

/** What would have to be fetched to read a part or a HelmRelease. */
export interface Needs {
  readonly remotes: readonly Remote[];
  /** A source is not defined in what was read. Any remote that was not fetched may define it. */
  readonly lacksSource: boolean;
}

export const needsOf = (error: unknown, gaps: readonly Gap[]): Needs => ({
  remotes: gaps.flatMap(({ remote }) => remote ?? []),
  lacksSource: error instanceof UndefinedSourceError,
});

/** The fields of a Kustomization that decide which objects it makes of its files. */
const BUILD_FIELDS = `path sourceRef patches patchesJson6902 patchesStrategicMerge components ignoreMissingComponents
  images targetNamespace namePrefix nameSuffix commonMetadata postBuild kubeConfig`.split(/\s+/);

/** A digest of all that a Kustomization is built from, apart from its files. */
function digestOfSettings(kustomization: RepoObject, objectIndex: ObjectIndex): string {
  const { spec, appliedThrough } = kustomization;
  return digestOf([
    labelOf(kustomization),
    // Flux prunes a Kustomization that moves to another parent. The root's label may change without harm.
    appliedThrough.slice(1),
    BUILD_FIELDS.map((key) => spec[key]),
    variableSourcesOf(kustomization, objectIndex).map(({ entries }) => entries),
  ]);
}

/** How far the reading of a Kustomization has got. */
export interface BuildAttempt {
  readonly kustomization: RepoObject;
  /** The objects in which its source and its variables were looked up. */
  readonly known: ObjectIndex;
  readonly sources: Sources;
  source?: Tree;
  staged?: StagedFolder;
}

/** Returns a part for each remote base that a Kustomization was built without. */
export function missingBasesOf(subject: string, { kustomization, known, staged }: BuildAttempt): UnreadPart[] {
  if (!staged?.missingBases.length) return [];
  const settings = digestOfSettings(kustomization, known);
  return staged.missingBases.map(({ gap, transformations }) => {
    const error = new GapError([gap]);
    const digest = digestOf([settings, gap.digest, transformations]);
    return { problem: readProblemOf(subject, error), digest, base: gap.digest, needs: needsOf(error, [gap]) };
  });
}

/** Returns the part for a Kustomization that has failed with this error. */
export function unbuiltPart(subject: string, attempt: BuildAttempt, error: unknown): UnreadPart {
  const { kustomization, known, sources, source, staged } = attempt;
  const { spec, appliedThrough } = kustomization;
  // A build may have failed for want of a remote base.
  const gaps = [
    ...(error instanceof GapError ? error.gaps : []),
    ...(staged?.missingBases ?? []).map(({ gap }) => gap),
  ];
  const part = { problem: readProblemOf(subject, error), needs: needsOf(error, gaps) };
  // The Kustomizations that this one applies may build any other folder of the checkout.
  const hidesOthers = appliedThrough.length === 0 || (staged !== undefined && mayApplyKustomizations(staged));
  if (hidesOthers || error instanceof CutShortError) return { ...part, digest: undefined };

  const { url, ref, bucketName, prefix } = asObject(known.find(readReference(kustomization, spec.sourceRef))?.spec);
  const path = fromRoot(asString(spec.path));
  const files = part.needs.lacksSource
    ? sources.digestIfCheckout(path, spec.components)
    : (staged?.name ?? source?.digestAt(path));
  const inputs = [digestOfSettings(kustomization, known), [url, ref, bucketName, prefix], files];
  return { ...part, digest: digestOf([inputs, gaps.map((gap) => gap.digest)]) };
}

/** Returns the part for a ResourceSet that has failed with this error. Its providers were looked up in `known`. */
export function unexpandedPart(resourceSet: RepoObject, known: ObjectIndex, error: unknown): UnreadPart {
  const { spec, appliedThrough } = resourceSet;
  const label = labelOf(resourceSet);
  const part = { problem: readProblemOf(label, error), needs: needsOf(error, []) };
  // A Kustomization for which the ResourceSet brings no source may build any folder of the checkout.
  const text = JSON.stringify(spec);
  const hidesOthers = text.includes('kustomize.toolkit.fluxcd.io/v') && !text.includes('source.toolkit.fluxcd.io/v');
  if (hidesOthers || error instanceof CutShortError) return { ...part, digest: undefined };
  const providers = providersOf(resourceSet, known).map((provider) => [provider.name, provider.spec]);
  return { ...part, digest: digestOf([label, appliedThrough.slice(1), spec, providers]) };
}
