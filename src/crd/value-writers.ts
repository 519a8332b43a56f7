// Tells from an object's managedFields who has set the value at a path, and whether Flux applies that value from Git.
import { isObject, type JsonObject } from '../json.ts';
import { HELM_FIELD_MANAGER } from './field-owners.ts';
import { namespacedNameIn } from './marks.ts';
import { ITEMS, VALUES, type Path } from './schema.ts';
import type { FieldOwner, Marks } from './types.ts';

/** Flux's field managers, each with the kind that it applies for and the group of the labels that name the applier. */
export const FLUX_APPLIERS: ReadonlyMap<string, { readonly kind: string; readonly group: string }> = new Map([
  ['kustomize-controller', { kind: 'Kustomization', group: 'kustomize.toolkit.fluxcd.io' }],
  [HELM_FIELD_MANAGER, { kind: 'HelmRelease', group: 'helm.toolkit.fluxcd.io' }],
  ['flux-operator', { kind: 'ResourceSet', group: 'resourceset.fluxcd.controlplane.io' }],
]);

export interface Writers {
  /** Flux applies all of the value, so Git has a copy of it, and the correction has to come through Flux. */
  readonly appliedByFlux: boolean;
  /** As in `Kustomization flux-system/apps` or `field manager "kubectl-edit"`. Empty if managedFields do not tell. */
  readonly writers: string[];
}

type ObjectMarks = Marks & { readonly managedFields?: readonly FieldOwner[] };

const isFlux = ({ manager = '' }: FieldOwner): boolean => FLUX_APPLIERS.has(manager);

function matches(key: string, step: Path[number] | undefined): boolean {
  if (step === undefined) return true;
  if (step === ITEMS) return /^[kvi]:/.test(key);
  return step === VALUES ? key.startsWith('f:') : key === `f:${step}`;
}

/** Lists the leaves of a `fieldsV1` set that lie on or below `path`. A leaf above it stands for an atomic value. */
function leavesAt(fields: JsonObject, path: Path): string[] {
  const children = Object.entries(fields).filter(([key]) => key !== '.');
  if (children.length === 0) return [''];
  return children.flatMap(([key, child]) =>
    isObject(child) && matches(key, path[0]) ? leavesAt(child, path.slice(1)).map((leaf) => `${key}/${leaf}`) : [],
  );
}

function nameOf({ manager = '' }: FieldOwner, { labels }: ObjectMarks): string {
  const { kind, group } = FLUX_APPLIERS.get(manager) ?? {};
  const applier = group && namespacedNameIn(labels, `${group}/name`, `${group}/namespace`);
  return kind && applier ? `${kind} ${applier.namespace}/${applier.name}` : `field manager ${JSON.stringify(manager)}`;
}

export function writersOf(metadata: ObjectMarks, path: Path): Writers {
  const entries = (metadata.managedFields ?? [])
    .map((owner) => ({ owner, leaves: owner.fieldsV1 ? leavesAt(owner.fieldsV1, path) : [] }))
    .filter(({ leaves }) => leaves.length > 0);
  // A conversion webhook may have moved the value to this path. Whoever wrote the top-level field then counts.
  if (entries.length === 0 && path.length > 1) return writersOf(metadata, path.slice(0, 1));
  const leavesOfFlux = new Set(entries.flatMap(({ owner, leaves }) => (isFlux(owner) ? leaves : [])));
  const others = entries.filter(({ leaves }) => leaves.some((leaf) => !leavesOfFlux.has(leaf)));
  const appliedByFlux = entries.length > 0 && others.length === 0;
  const named = appliedByFlux ? entries.filter(({ owner }) => isFlux(owner)) : others;
  return { appliedByFlux, writers: named.map(({ owner }) => nameOf(owner, metadata)) };
}
