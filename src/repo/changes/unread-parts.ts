// Decides which of the parts that could not be read matter to a change, and so which remotes must be fetched. A part is
// excused only if nothing that it is built from differs between OLD and NEW.
import { CutShortError } from '../../chart/render/process.ts';
import { asArray, asObject, asString, digestOf, sameJson, type Json } from '../../json.ts';
import type { Checkout } from '../checkout.ts';
import { readConfigData } from '../config-data.ts';
import { applierKindOf, type ObjectIndex, type RepoObject } from '../objects.ts';
import { providersOf } from '../operator/inputs.ts';
import { readProblemOf, type ReadProblem } from '../problems.ts';
import type { RepoRelease } from '../releases/releases.ts';
import type { Remote } from '../remote/remotes.ts';
import type { Sources } from '../sources/sources.ts';
import { mayApplyKustomizations, type StagedFolder } from '../kustomize/staging.ts';
import { fromRoot, GapError, type Gap, type Tree } from '../sources/tree.ts';
import { UndefinedSourceError } from '../unknown.ts';
import { labelOf, readReference } from '../../flux/references.ts';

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

/** Returns what the ConfigMaps and Secrets of a `valuesFrom` or a `substituteFrom` hold. */
export const configDataOf = ({ namespace }: RepoObject, references: Json | undefined, index: ObjectIndex): unknown[] =>
  asArray(references)
    .map(asObject)
    .map(({ kind, name }) => readConfigData(index, { kind: asString(kind), namespace, name: asString(name) }, false))
    .map(({ entries }) => entries);

/** A digest of all that a Kustomization is built from, apart from its files. */
function digestOfSettings(kustomization: RepoObject, objectIndex: ObjectIndex): string {
  const { spec, appliedThrough } = kustomization;
  return digestOf([
    labelOf(kustomization),
    // Flux prunes a Kustomization that moves to another parent. The root's label may change without harm.
    appliedThrough.slice(1),
    BUILD_FIELDS.map((key) => spec[key]),
    configDataOf(kustomization, asObject(spec.postBuild).substituteFrom, objectIndex),
  ]);
}

/** How far the reading of a Kustomization has got. */
export interface Progress {
  readonly kustomization: RepoObject;
  /** The objects in which its source and its variables were looked up. */
  readonly known: ObjectIndex;
  readonly sources: Sources;
  source?: Tree;
  staged?: StagedFolder;
}

/** Returns a part for each remote base that a Kustomization was built without. */
export function missingBasesOf(subject: string, { kustomization, known, staged }: Progress): UnreadPart[] {
  if (!staged?.missingBases.length) return [];
  const settings = digestOfSettings(kustomization, known);
  return staged.missingBases.map(({ gap, transformations }) => {
    const error = new GapError([gap]);
    const digest = digestOf([settings, gap.digest, transformations]);
    return { problem: readProblemOf(subject, error), digest, base: gap.digest, needs: needsOf(error, [gap]) };
  });
}

/** Returns the part for a Kustomization that has failed with this error. */
export function unbuiltPart(subject: string, progress: Progress, error: unknown): UnreadPart {
  const { kustomization, known, sources, source, staged } = progress;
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

/** Returns the labels of the sources, ConfigMaps and Secrets that an object reads. */
function inputsOf(object: RepoObject): string[] {
  const { sourceRef, chartRef, chart, sources, include, valuesFrom } = object.spec;
  const references = [
    ...[sourceRef, chartRef, asObject(asObject(chart).spec).sourceRef],
    ...[sources, valuesFrom].flatMap(asArray),
    ...asArray(include).map((item) => ({ ...asObject(asObject(item).repository), kind: 'GitRepository' })),
  ];
  return references.flatMap((reference) => (reference ? labelOf(readReference(object, reference)) : []));
}

function changedSources(before: ObjectIndex, after: ObjectIndex): RepoObject[] {
  const addressOf = ({ spec }: RepoObject): unknown[] => [spec.url ?? null, spec.ref ?? null, spec.version ?? null];
  return ['GitRepository', 'OCIRepository', 'HelmRepository', 'HelmChart']
    .flatMap((kind) => after.ofKind(kind))
    .filter((source) => !sameJson(addressOf(source), addressOf(before.find(source) ?? source)));
}

/** Returns the ConfigMaps and Secrets that have new values under the key that `valuesFrom` reads by default. */
function changedValues(before: ObjectIndex, after: ObjectIndex): RepoObject[] {
  const valuesIn = (index: ObjectIndex, object: RepoObject): string | undefined =>
    index.find(object) && readConfigData(index, object, false).entries?.['values.yaml'];
  return ['ConfigMap', 'Secret']
    .flatMap((kind) => after.ofKind(kind))
    .filter((object) => valuesIn(before, object) !== valuesIn(after, object));
}

/** A source or values that change although nothing known reads them may well be read by an object that was not read. */
function changesUnusedInput(before: ObjectIndex, after: ObjectIndex): boolean {
  const changed = [...changedSources(before, after), ...changedValues(before, after)];
  const used = new Set(changed.length > 0 ? after.all().flatMap(inputsOf) : []);
  return changed.some((input) => !used.has(labelOf(input)));
}

/** Returns the unread parts of both checkouts that are not excused, those of NEW first. */
export function changedUnreadParts(before: Checkout, after: Checkout): UnreadPart[] {
  const digestsOf = ({ unreadParts }: Checkout): Set<unknown> => new Set(unreadParts.map(({ digest }) => digest));
  const unchanged = digestsOf(before).intersection(digestsOf(after));
  const hasUnknownReader = unchanged.size > 0 && changesUnusedInput(before.objectIndex, after.objectIndex);
  const mayBeReader = ({ needs, problem }: UnreadPart): boolean =>
    needs.remotes.length > 0 || applierKindOf(problem.subject) === 'ResourceSet';
  return [...after.unreadParts, ...before.unreadParts].filter(
    (part) => !part.digest || !unchanged.has(part.digest) || (hasUnknownReader && mayBeReader(part)),
  );
}

/** Returns the remotes without which a change cannot be compared. `releases` holds both sides of the changed ones. */
export function neededRemotes(before: Checkout, after: Checkout, releases: readonly RepoRelease[]): Remote[] {
  const needs = [...changedUnreadParts(before, after), ...releases].flatMap((part) => part.needs ?? []);
  const otherParts = needs.some(({ lacksSource }) => lacksSource) ? [...after.unreadParts, ...before.unreadParts] : [];
  return [...needs, ...otherParts.map((part) => part.needs)].flatMap(({ remotes }) => remotes);
}

/**
 * Counts a Kustomization as unread if it lacks a remote base that it does not lack in the other checkout. The objects
 * that it seems to have lost may be in that base.
 */
export function withPartlyRead(checkout: Checkout, other: Checkout): Checkout {
  const keyOf = ({ problem, base }: UnreadPart): string => `${problem.subject} ${base ?? ''}`;
  const lackedByOther = new Set(other.unreadParts.map(keyOf));
  const partlyRead = checkout.unreadParts.filter((part) => !lackedByOther.has(keyOf(part)));
  // If not even the cluster's folder could be built, the label of the root is known only from the other checkout.
  const isWhollyUnread = checkout.unread.size > 0 && checkout.objectIndex.all().length === 0;
  const root = isWhollyUnread ? other.objectIndex.all()[0]?.appliedThrough[0] : undefined;
  const labels = [...partlyRead.map(({ problem }) => problem.subject), ...(root ? [root] : [])];
  return { ...checkout, unread: checkout.unread.union(new Set(labels)) };
}
