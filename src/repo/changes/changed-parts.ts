// Decides which of the parts that could not be read matter to a change, and so which remotes must be fetched. A part is
// excused only if nothing that it is built from differs between OLD and NEW.
import { labelOf, readReference } from '../../flux/references.ts';
import { asArray, asObject, sameJson } from '../../json.ts';
import type { Checkout } from '../checkout.ts';
import { readConfigData } from '../config-data.ts';
import { applierKindOf, type ObjectIndex, type RepoObject } from '../objects.ts';
import type { RepoRelease } from '../releases/releases.ts';
import type { Remote } from '../remote/addresses.ts';
import type { UnreadPart } from '../unread-parts.ts';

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
