// Answers whether Flux applies, skips, forces or prunes an object, for a cluster and for a checkout alike. The rules are
// those of fluxcd/pkg (ssa/manager_apply.go) and of kustomize-controller (kustomization_controller.go).
import { asObject, asString, type Json } from '../json.ts';

/** The kinds of Flux's objects that apply other objects. The Flux Operator reconciles the last two. */
export const APPLIER_KINDS = ['Kustomization', 'ResourceSet', 'FluxInstance'] as const;
export type ApplierKind = (typeof APPLIER_KINDS)[number];

/** The metadata of an object, which in a checkout may have any shape. */
interface Metadata {
  readonly labels?: unknown;
  readonly annotations?: unknown;
}

/** The fields of an applier's spec that bear on deletions. */
interface ApplierSpec {
  readonly prune?: unknown;
  readonly deletionPolicy?: unknown;
}

const keyOf = (applier: ApplierKind, name: string): string =>
  `${applier === 'Kustomization' ? 'kustomize.toolkit.fluxcd.io' : 'fluxcd.controlplane.io'}/${name}`;

/** Returns the setting as `KEY: VALUE` if the object has it. It may be a label or an annotation, in any letter case. */
export function findSetting(applier: ApplierKind, metadata: Metadata, name: string, value: string): string | undefined {
  const key = keyOf(applier, name);
  const hasIt = (map: unknown): boolean => asString(asObject(map as Json)[key]).toLowerCase() === value.toLowerCase();
  return hasIt(metadata.labels) || hasIt(metadata.annotations) ? `${key}: ${value}` : undefined;
}

/** Returns the setting that makes an applier pass an object over. `live` is the object in the cluster, if it is there. */
export function settingThatSkips(applier: ApplierKind, manifest: Metadata, live?: Metadata): string | undefined {
  if (applier !== 'Kustomization') return undefined;
  const onEither = (name: string, value: string): string | undefined =>
    findSetting(applier, manifest, name, value) ?? findSetting(applier, live ?? {}, name, value);
  return (
    onEither('reconcile', 'disabled') ??
    onEither('ssa', 'Ignore') ??
    (live && findSetting(applier, manifest, 'ssa', 'IfNotPresent'))
  );
}

export const pruneKeyOf = (applier: ApplierKind): string => keyOf(applier, 'prune');

/** The annotation that is meant for keeping an applier from pruning an object. */
export const pruneProtectionOf = (applier: ApplierKind): string => `${pruneKeyOf(applier)}: disabled`;

/** Flux goes by the live object, so protection that comes with the object's removal is too late. */
export const isProtectedFromPruning = (applier: ApplierKind, live: Metadata): boolean =>
  (findSetting(applier, live, 'prune', 'disabled') ?? settingThatSkips(applier, live)) !== undefined;

/**
 * Tells whether an applier deletes what it no longer applies. Only a Kustomization has `prune`, which its API requires.
 * Where a manifest lacks it, or has a variable that is not known, pruning is assumed.
 */
export const prunes = (spec: ApplierSpec | undefined): boolean => spec?.prune !== false;

/** Tells whether the deletion of an applier that is not suspended deletes what it has applied. */
export function deletesWithItself(spec: ApplierSpec): boolean {
  const { deletionPolicy = 'MirrorPrune' } = spec;
  return deletionPolicy === 'MirrorPrune' ? prunes(spec) : deletionPolicy !== 'Orphan';
}
