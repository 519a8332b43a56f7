import { unnotedMove } from '../crd/format-2.ts';
import { namesAny } from '../crd/object-owners.ts';
import { reversibleMove, storingIn, versionsBefore, type StorageMove } from '../crd/storage-move.ts';
import type { LiveCrd } from '../crd/types.ts';
import { nearestServed, storageOf } from '../crd/versions.ts';
import { isRefusal } from '../errors.ts';
import { sameJson } from '../json.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { crdPath, isNewer, type ObjectMeta } from '../kube/objects.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { ObjectWriter, type CustomResource } from './object-writer.ts';
import { describeFailure, type Obstacle } from './obstacle.ts';
import { Overtaken, runPass, visitEach, type Leftovers } from './pass.ts';
import { findAcceptedLosses, prove, prunedValues, roundTripVersions, runRoundTrips } from './prove.ts';
import {
  awaitStorage,
  earlierWritesEnd,
  moveStorage,
  noteManagedFieldsPass,
  patchCrd,
  setStoredVersions,
  type StorageTarget,
} from './storage.ts';

/** Where an attempt has left the migration. After `overtaken` and `refused`, the caller takes the move back. */
export type MigrationState =
  | { readonly kind: 'done'; readonly written: number }
  /** The CRD is no longer the one that was checked, or the work is no longer wanted. */
  | { readonly kind: 'overtaken' }
  /** Writes that were under way when the storage version moved may still land. */
  | { readonly kind: 'waiting'; readonly until: number }
  /** Another attempt may get further, and nothing is at risk meanwhile. A `passing` fault goes away by itself. */
  | { readonly kind: 'stuck'; readonly refusals: readonly Refusal[]; readonly passing: boolean }
  | {
      /** With the new storage version, anyone's write could lose a value or fail. */
      readonly kind: 'refused';
      readonly refusals: readonly Refusal[];
      readonly blockingObject: ObjectMeta | undefined;
      /** The storage version had moved before any migration began, so there is no move to take back. */
      readonly movedBefore: boolean;
    };

export interface MigratorOptions {
  /** How long after a move of the storage version a write may still land in the earlier one. */
  readonly storageWaitMs: number;
  /** Asked before each page of objects, and before each write to the CRD. */
  readonly isWanted: () => Promise<boolean>;
  readonly onProgress?: (seen: number) => void;
  /** Called once if the migration goes on despite a loss, because that is accepted. No object is rewritten before. */
  readonly onAcceptedLosses?: (losses: readonly Refusal[]) => Promise<unknown>;
}

/** An object with one of these obstacles is not known to be safe in the new storage version. */
const UNSAFE: readonly Obstacle['kind'][] = ['lossy-webhook', 'conversion'];
/** An object whose round trip failed is unproven too, unless its namespace is gone, so that nobody can write it. */
const UNPROVEN: readonly Obstacle['kind'][] = [...UNSAFE, 'schema', 'admission', 'conflict'];

/** Decides what the objects that a pass could not rewrite mean for the migration. Undefined if there are none. */
export function judgeLeftovers(left: Leftovers, movesStorage: boolean): 'unsafe' | 'lasting' | 'passing' | undefined {
  if (left.count === 0) return undefined;
  if (movesStorage && left.firstWith(UNSAFE)) return 'unsafe';
  return left.firstWith(['schema', 'admission', 'namespace']) ? 'lasting' : 'passing';
}

/**
 * Carries one migration out. The migrator proves what it can, moves the storage version, sends every object there and
 * back, waits for earlier writes, rewrites the objects, and trims `status.storedVersions`. Each step can be repeated.
 */
export class Migrator {
  readonly #client: KubeClient;
  readonly #migration: Migration;
  readonly #options: MigratorOptions;
  /** The CRD as this migration last wrote it. */
  #crd: LiveCrd | undefined;
  /** Set once the round trips have passed: the objects up to this resourceVersion have made theirs. */
  #provenUpTo: string | undefined;
  #waitUntil: number | undefined;
  /** The objects that the last whole pass could not rewrite. */
  #leftovers: Leftovers | undefined;
  #written = 0;

  constructor(client: KubeClient, migration: Migration, options: MigratorOptions) {
    this.#client = client;
    this.#migration = migration;
    this.#options = options;
  }

  /** Takes the migration as far as it can go now. */
  async attempt(): Promise<MigrationState> {
    try {
      return await this.#advance();
    } catch (error) {
      if (error instanceof Overtaken) return { kind: 'overtaken' };
      const kind = isRefusal(error) ? 'rejected' : 'unchecked';
      const refusals = [{ kind, message: describeFailure(error) } as const];
      const isUnproven = this.#crd && this.#provenUpTo === undefined && this.#versionsToProve(this.#crd).length > 0;
      if (this.#crd && isUnproven) return this.#refused(this.#crd, refusals);
      return { kind: 'stuck', refusals, passing: kind === 'unchecked' };
    }
  }

  async #advance(): Promise<MigrationState> {
    const { storage, routine } = this.#migration;
    let crd = await this.#unchangedCrd();
    if (storage && !this.#crd) {
      const earlier = routine ? undefined : this.#earlierMove(crd, storage);
      const refusals = await prove(this.#client, beforeMove(crd, earlier), this.#migration);
      if (refusals.length > 0)
        return reversibleMove(crd) && storageOf(crd.spec) === storage.to
          ? this.#refused(crd, refusals)
          : { kind: 'stuck', refusals, passing: false };
      this.#crd = await this.#moveStorage(storage, earlier);
      crd = this.#crd;
    }
    if (storage && this.#provenUpTo === undefined) {
      await awaitStorage(this.#client, crd);
      if (this.#migration.lossAccepted) await this.#reportAcceptedLosses(crd);
      const left = await this.#makeRoundTrips(crd);
      if (left) return this.#refused(crd, left.refusals, left.firstWith(UNPROVEN));
    }
    if (storage && this.#migration.onlyMovesStorage) {
      await patchCrd(this.#client, await this.#unchangedCrd(), { manager: storage.manager, move: null });
      return { kind: 'done', written: 0 };
    }
    this.#waitUntil ??= storage ? await earlierWritesEnd(this.#client, crd, this.#options.storageWaitMs) : 0;
    if (Date.now() < this.#waitUntil) return { kind: 'waiting', until: this.#waitUntil };

    const left = await this.#rewriteAll(crd);
    const verdict = judgeLeftovers(left, storage !== undefined);
    if (verdict === 'unsafe') return this.#refused(crd, left.refusals, left.firstWith(UNSAFE));
    return verdict ? { kind: 'stuck', refusals: left.refusals, passing: verdict === 'passing' } : this.#finish();
  }

  /** A routine migration finds the storage version in place, and leaves its schema as the chart has it. */
  async #moveStorage(storage: StorageTarget, earlier: Omit<StorageMove, 'by'> | undefined): Promise<LiveCrd> {
    const { routine, writesObjects } = this.#migration;
    const crd = await this.#unchangedCrd();
    return routine ? crd : moveStorage(this.#client, crd, { ...storage, writesObjects }, earlier);
  }

  async #finish(): Promise<MigrationState> {
    const { storage, routine, clearFromManagedFields } = this.#migration;
    if (routine && clearFromManagedFields.length > 0)
      await noteManagedFieldsPass(this.#client, await this.#unchangedCrd());
    return (storage && (await this.#trimStoredVersions(storage))) ?? { kind: 'done', written: this.#written };
  }

  #refused(crd: LiveCrd, refusals: readonly Refusal[], blockingObject?: ObjectMeta): MigrationState {
    return { kind: 'refused', refusals, blockingObject, movedBefore: reversibleMove(crd) === undefined };
  }

  /** Returns an unfinished move to the same version, which this migration takes over. */
  #earlierMove(crd: LiveCrd, { to, manager }: StorageTarget): Omit<StorageMove, 'by'> | undefined {
    const move = reversibleMove(crd) ?? unnotedMove(crd, manager);
    return move?.to === to ? move : undefined;
  }

  async #assertWanted(): Promise<void> {
    if (!(await this.#options.isWanted())) throw new Overtaken();
  }

  /** Reads the live CRD, and throws `Overtaken` if someone else has changed it or the migration is no longer wanted. */
  async #unchangedCrd(): Promise<LiveCrd> {
    await this.#assertWanted();
    const live = await this.#client.find<LiveCrd>(crdPath(this.#migration.crd));
    const { generation, uid } = this.#crd?.metadata ?? this.#migration;
    if (!live || live.metadata.generation !== generation || live.metadata.uid !== uid) throw new Overtaken();
    return live;
  }

  /** Lists the versions from which each object must come back whole, or else the migration is refused. */
  #versionsToProve(crd: LiveCrd): string[] {
    return this.#migration.lossAccepted ? [] : roundTripVersions(crd, this.#migration);
  }

  async #reportAcceptedLosses(crd: LiveCrd): Promise<void> {
    const losses = await findAcceptedLosses(this.#client, crd, this.#migration, () => this.#assertWanted());
    if (losses.length > 0) await this.#options.onAcceptedLosses?.(losses);
  }

  /** Makes every object's round trip in a dry run. Stops at the first unproven object, and returns what was left. */
  async #makeRoundTrips(crd: LiveCrd): Promise<Leftovers | undefined> {
    const options = { stopAt: UNPROVEN, beforePage: () => this.#assertWanted() };
    let provenUpTo: string | undefined;
    for (const version of this.#versionsToProve(crd)) {
      const { left, resourceVersion } = await runRoundTrips(this.#client, crd, version, options);
      if (left.firstWith(UNPROVEN)) return left;
      provenUpTo ??= resourceVersion;
    }
    this.#provenUpTo = provenUpTo ?? '0';
    return undefined;
  }

  /** Rewrites the objects. After an earlier pass, the objects that it left are tried first. */
  async #rewriteAll(crd: LiveCrd): Promise<Leftovers> {
    const writer = new ObjectWriter(this.#client, crd);
    const move = reversibleMove(crd);
    const visit = (object: CustomResource): Promise<Obstacle | undefined> => this.#rewrite(writer, crd, move, object);
    const earlier = this.#leftovers;
    if (earlier) {
      const again = await visitEach(earlier.objects, visit, UNSAFE);
      if (earlier.remembersAll || again.firstWith(UNSAFE)) {
        this.#leftovers = again;
        return again;
      }
      // Listing the kind again is of no use while none of the remembered objects can be written.
      if (again.count === earlier.objects.length) return earlier;
    }
    this.#written = 0;
    const { left } = await runPass(this.#client, {
      // The objects that are yet to be rewritten need no conversion to be listed in their old version.
      path: writer.path(this.#versionsToProve(crd)[0] ?? nearestServed(crd.spec) ?? ''),
      accept: METADATA_LIST,
      visit,
      stopAt: this.#migration.storage ? UNSAFE : [],
      beforePage: (seen) => {
        this.#options.onProgress?.(seen);
        return this.#assertWanted();
      },
    });
    this.#leftovers = left;
    return left;
  }

  async #rewrite(
    writer: ObjectWriter,
    crd: LiveCrd,
    move: StorageMove | undefined,
    object: CustomResource,
  ): Promise<Obstacle | undefined> {
    const { storage, clearFromManagedFields, writesObjects } = this.#migration;
    const { metadata } = object;
    if (!storage && !namesAny(metadata.managedFields, clearFromManagedFields)) return undefined;
    if (!writesObjects) throw new Overtaken();
    const isProven = !isNewer(metadata.resourceVersion, this.#provenUpTo ?? '0');
    for (const version of isProven ? [] : this.#versionsToProve(crd)) {
      const obstacle = await writer.roundTrip(metadata, version);
      if (obstacle) return obstacle;
    }
    const isStoredIn = (name: string): boolean =>
      move !== undefined && sameJson(move.storedVersions, [name]) && !isNewer(metadata.resourceVersion, move.since);
    const rename = { from: clearFromManagedFields, to: storageOf(crd.spec) };
    const obstacle = await writer.rewrite(object, { version: nearestServed(crd.spec) ?? '', rename, isStoredIn });
    if (!obstacle) this.#written++;
    return obstacle;
  }

  /**
   * Removes the note of the move and trims `status.storedVersions`. The sidecar leaves the extra fields in the new
   * version, for the chart to narrow. The `migrate` command has no chart, so it takes them out here.
   */
  async #trimStoredVersions({ to, by, manager }: StorageTarget): Promise<MigrationState | undefined> {
    let crd = await this.#unchangedCrd();
    const move = reversibleMove(crd);
    if (move) {
      const original = beforeMove(crd, move);
      const narrowed = by === 'command' && move.restore ? storingIn(original.spec.versions, to) : crd.spec.versions;
      const pruned = sameJson(narrowed, crd.spec.versions)
        ? []
        : await prunedValues(this.#client, original, this.#migration);
      if (pruned.length > 0) return this.#refused(crd, pruned);
      this.#crd = await patchCrd(this.#client, crd, { manager, versions: narrowed, move: null });
      crd = this.#crd;
    }
    await setStoredVersions(this.#client, crd, [to], manager);
    return undefined;
  }
}

/** Returns the CRD with the definitions that it had before the move. A version that the move added stays. */
function beforeMove(crd: LiveCrd, move: Omit<StorageMove, 'by'> | undefined): LiveCrd {
  return move?.restore ? { ...crd, spec: { ...crd.spec, versions: versionsBefore(crd.spec, move) } } : crd;
}
