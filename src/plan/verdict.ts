// The answers that the rules can give about one CRD.
import type { Loss } from '../crd/losses.ts';
import type { CountedObjects, ObjectLosses, VersionUse } from './facts.ts';

export type { Loss };

/** One reason why a change to a CRD is not made. `describeRefusal` in src/report has the message for each kind. */
export type Refusal =
  | { readonly kind: 'loss'; readonly loss: Loss }
  | { readonly kind: 'stored-version'; readonly version: string }
  /** The managedFields of these objects name the version. */
  | ({ readonly kind: 'field-owners' } & VersionUse)
  /** Here and in `version-in-git`, `unnamed` counts the users that the release's identity may not read. */
  | {
      readonly kind: 'version-in-use';
      readonly version: string;
      readonly releases: readonly string[];
      readonly unnamed?: number;
    }
  /** Kustomizations apply objects in the version, and should move to the version `to`. */
  | {
      readonly kind: 'version-in-git';
      readonly version: string;
      readonly to: string | undefined;
      readonly kustomizations: readonly string[];
      readonly unnamed?: number;
      readonly haveDependencies: boolean;
    }
  /** Objects must leave the version before Helm runs, and only a webhook that Helm brings could convert them. */
  | { readonly kind: 'no-route'; readonly version: string; readonly to: string }
  /** A migration could not write these objects. */
  | ({ readonly kind: 'unwritten'; readonly cause: string } & CountedObjects)
  /** The conversion webhook does not return the value that these objects hold at `path`. */
  | ({ readonly kind: 'lossy-webhook'; readonly path: string } & CountedObjects)
  | { readonly kind: 'none-served' }
  | { readonly kind: 'rejected' | 'conversion' | 'unchecked'; readonly message: string };

/** What a change does to the stored objects, apart from the losses that are excused. A failed check counts as harm. */
export function harmTo(objects: ObjectLosses | undefined, leavesNoneServed = false): Refusal[] {
  if (!objects) return [];
  if ('failure' in objects) return [{ kind: 'unchecked', message: objects.failure }];
  const losses = objects.losses.filter(({ exemption }) => !exemption).map((loss) => ({ kind: 'loss', loss }) as const);
  return leavesNoneServed && objects.exist ? [{ kind: 'none-served' }, ...losses] : losses;
}

export const lossesAmong = (refusals: readonly Refusal[]): Loss[] =>
  refusals.flatMap((refusal) => (refusal.kind === 'loss' ? refusal.loss : []));

/** Why a CRD is left as it is. `describeSkip` in src/report has the message for each cause. */
export type SkipCause =
  | 'policy'
  | 'owner'
  | 'older'
  | 'helm'
  | 'checked'
  | 'post-renderer'
  | 'lookup'
  | 'bundle'
  | 'terminating'
  | 'stuck'
  | 'contested';

/** The rewriting of a CRD's objects that takes them out of old API versions. */
export interface Migration {
  readonly crd: string;
  /** The uid and the generation of the CRD that was checked. A change to either ends the migration. */
  readonly uid: string;
  readonly generation: number | undefined;
  /** How many objects are to be written, as far as is known. */
  readonly objects: number;
  /** No version is to be removed, and the storage version stays where it is. */
  readonly routine?: boolean;
  /** The migration ends once the move of the storage version is proved, and the objects stay where they are. */
  readonly onlyMovesStorage?: boolean;
  /** The versions that the objects are to leave. */
  readonly from: readonly string[];
  /** Set if objects may be stored in one of the old versions. Otherwise only their managedFields are rewritten. */
  readonly storage?: {
    readonly to: string;
    readonly added?: string;
    readonly by: 'sidecar' | 'command';
    readonly manager: string;
  };
  /** The versions that the objects' managedFields must no longer name. */
  readonly clearFromManagedFields: readonly string[];
  /** Whether objects may be written. If false, the migration ends when it finds an object to write. */
  readonly writesObjects: boolean;
  /** An object is rewritten although its conversion loses a value. */
  readonly lossAccepted: boolean;
}

/** What is to happen to one CRD. */
export type Verdict =
  | { readonly action: 'create' | 'upgrade' | 'relabel'; readonly drift: boolean; readonly losses: readonly Loss[] }
  /** The CRD is judged again after the migration. With `first`, Helm waits until then. */
  | { readonly action: 'migrate'; readonly migration: Migration; readonly first: boolean }
  | { readonly action: 'unchanged' }
  | { readonly action: 'skip'; readonly why: SkipCause }
  | { readonly action: 'refuse'; readonly holds: boolean; readonly refusals: readonly Refusal[] }
  /** A check for data loss could not run. Here and in `refuse`, `holds` means that the whole release is held. */
  | { readonly action: 'unchecked'; readonly holds: boolean; readonly failure: string };

export const UNCHANGED: Verdict = { action: 'unchanged' };
export const skip = (why: SkipCause): Verdict => ({ action: 'skip', why });

export const isWrite = (verdict: Verdict): verdict is Extract<Verdict, { drift: boolean }> => 'drift' in verdict;
export const isObjection = (verdict: Verdict): verdict is Extract<Verdict, { holds: boolean }> => 'holds' in verdict;
export const holdsRelease = ({ verdict }: { readonly verdict: Verdict }): boolean =>
  isObjection(verdict) && verdict.holds;
export const isSkip = (verdict: Verdict, ...causes: SkipCause[]): boolean =>
  verdict.action === 'skip' && causes.includes(verdict.why);
