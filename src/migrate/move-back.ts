import { FIELD_MANAGER, HELM_FIELD_MANAGER } from '../crd/field-owners.ts';
import { helmReleaseOf } from '../crd/marks.ts';
import { notedMove, reversibleMove, storingIn, versionsBefore, type StorageMove } from '../crd/storage-move.ts';
import type { LiveCrd } from '../crd/types.ts';
import { nearestServed, servedVersions, storageOf } from '../crd/versions.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { crdPath, isNewer } from '../kube/objects.ts';
import type { Refusal } from '../plan/verdict.ts';
import { ObjectWriter, type CustomResource } from './object-writer.ts';
import type { Obstacle } from './obstacle.ts';
import { Overtaken, runPass } from './pass.ts';
import { awaitStorage, earlierWritesEnd, patchCrd, setStoredVersions } from './storage.ts';

export type MoveBackState =
  | { readonly kind: 'restored' }
  | { readonly kind: 'waiting'; readonly until: number }
  /** The storage version is back, but some objects stay in the other version, which stays in `storedVersions`. */
  | { readonly kind: 'left'; readonly refusals: readonly Refusal[] };

export interface MoveBackOptions {
  readonly crd: string;
  /** The sidecar and the command each take back only their own moves, since the other may still be at work on one. */
  readonly by: StorageMove['by'];
  readonly storageWaitMs: number;
  readonly mayWriteObjects: boolean;
  /** Asked before each page of objects. */
  readonly isWanted: () => boolean;
}

/** The sidecar writes a templated CRD under Helm's name, so that Helm meets no conflict. */
const managerOf = ({ metadata }: LiveCrd, { by }: StorageMove): string =>
  by === 'sidecar' && helmReleaseOf(metadata) ? HELM_FIELD_MANAGER : FIELD_MANAGER;

/**
 * Leaves a CRD as a migration found it. The storage version moves back at once. The objects that were stored in the new
 * version meanwhile follow, and then that version gets its earlier definition and leaves `status.storedVersions`.
 */
export class MoveBack {
  readonly #client: KubeClient;
  readonly #options: MoveBackOptions;
  #wait: { readonly generation: number | undefined; readonly until: number } | undefined;

  constructor(client: KubeClient, options: MoveBackOptions) {
    this.#client = client;
    this.#options = options;
  }

  /** Moves only the storage version. Returns the CRD as it then is, or undefined if it has no move to take back. */
  async moveStorage(): Promise<LiveCrd | undefined> {
    const live = await this.#client.find<LiveCrd>(crdPath(this.#options.crd));
    const move = live && notedMove(live.metadata);
    if (!live || move?.by !== this.#options.by) return undefined;
    const manager = managerOf(live, move);
    if (!reversibleMove(live)) {
      await patchCrd(this.#client, live, { manager, move: null });
      return undefined;
    }
    if (storageOf(live.spec) === move.from) return live;
    return patchCrd(this.#client, live, { manager, versions: storingIn(live.spec.versions, move.from) });
  }

  /** Takes the move back as far as it can go now. This can be called again at any time. */
  async advance(): Promise<MoveBackState> {
    const live = await this.moveStorage();
    const move = live && reversibleMove(live);
    if (!live || !move) return { kind: 'restored' };
    const { generation } = live.metadata;
    if (!this.#wait || this.#wait.generation !== generation) {
      await awaitStorage(this.#client, live);
      this.#wait = { generation, until: await earlierWritesEnd(this.#client, live, this.#options.storageWaitMs) };
    }
    if (Date.now() < this.#wait.until) return { kind: 'waiting', until: this.#wait.until };

    const refusals = await this.#rewriteBack(live, move);
    const manager = managerOf(live, move);
    if (refusals.length > 0) {
      await patchCrd(this.#client, live, { manager, move: null });
      return { kind: 'left', refusals };
    }
    const trimmed = await setStoredVersions(this.#client, live, move.storedVersions, manager);
    await patchCrd(this.#client, trimmed, { manager, versions: versionsBefore(live.spec, move), move: null });
    return { kind: 'restored' };
  }

  async #rewriteBack(live: LiveCrd, { to, since, restore, writesObjects }: StorageMove): Promise<Refusal[]> {
    const { mayWriteObjects, isWanted } = this.#options;
    const writer = new ObjectWriter(this.#client, live);
    const version = nearestServed(live.spec) ?? to;
    // A version that the move added is removed again, and every apply of an object fails if its managedFields name it.
    const rename = restore === null ? { from: [to], to: version } : undefined;
    const visit = async (object: CustomResource): Promise<Obstacle | undefined> => {
      if (!isNewer(object.metadata.resourceVersion, since)) return undefined;
      if (!writesObjects || !mayWriteObjects) return { kind: 'admission', cause: 'nobody has asked for that' };
      // A client may have set a value meanwhile that only the new version can store.
      const loss = servedVersions(live.spec).includes(to) ? await writer.roundTrip(object.metadata, to) : undefined;
      if (loss?.kind === 'lossy-webhook' || loss?.kind === 'conversion') return loss;
      return writer.rewrite(object, { version, rename });
    };
    const beforePage = (): Promise<void> => (isWanted() ? Promise.resolve() : Promise.reject(new Overtaken()));
    const pass = { path: writer.path(version), accept: METADATA_LIST, visit, stopAt: [], beforePage };
    return (await runPass(this.#client, pass)).left.refusals;
  }
}
