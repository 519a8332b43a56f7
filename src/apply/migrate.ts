import PQueue from 'p-queue';
import type { LiveCrd } from '../crd/types.ts';
import { ApiError, isRefusal, messageOf } from '../errors.ts';
import { METADATA_LIST, type KubeClient } from '../kube/client.ts';
import { crdPath, keyOf } from '../kube/objects.ts';
import type { Migration, Refusal } from '../plan/verdict.ts';
import { Rewriter, type Stored, type Unwritten } from './rewrite.ts';
import { awaitStorage, moveStorage, trimStoredVersions } from './storage.ts';

export type Ending =
  | { readonly kind: 'done'; readonly written: number }
  /** What was checked no longer holds, or the work is no longer wanted. */
  | { readonly kind: 'overtaken' }
  /** Another attempt may get further. A `fault` may be over by then without anyone's doing. */
  | { readonly kind: 'stuck'; readonly refusals: readonly Refusal[]; readonly fault?: boolean };

export interface Supervision {
  /** Asked before each page of objects, and before each write to the CRD. */
  readonly isWanted: () => Promise<boolean>;
  /** Asked once no write can store an old version any more, before the first object is rewritten. */
  readonly isStillSafe?: () => Promise<boolean>;
  readonly onProgress?: (seen: number) => void;
}

const AT_ONCE = 8;
const WRITES_PER_SECOND = 500;
/** So many of the objects that could not be written are remembered, and tried first by the next attempt. */
const REMEMBERED = 100;
const EXAMPLES = 3;
const OVERTAKEN = { kind: 'overtaken' } as const;

/** The objects that a pass has left, in constant memory. */
class Leftovers {
  readonly objects: Stored[] = [];
  readonly #causes = new Map<string, { isLoss: boolean; count: number; objects: string[] }>();
  count = 0;

  get refusals(): Refusal[] {
    return [...this.#causes]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([text, { isLoss, ...some }]) =>
        isLoss
          ? { kind: 'loss', loss: { path: text, cause: 'removed', exemption: undefined, ...some } }
          : { kind: 'unwritten', cause: text, ...some },
      );
  }

  add(object: Stored, why: Unwritten): void {
    if (this.count++ < REMEMBERED) this.objects.push(object);
    for (const text of 'paths' in why ? why.paths : [why.cause]) {
      const entry = this.#causes.get(text) ?? { isLoss: 'paths' in why, count: 0, objects: [] };
      if (this.#causes.size < REMEMBERED) this.#causes.set(text, entry);
      if (entry.count++ < EXAMPLES) entry.objects.push(keyOf(object.metadata));
    }
  }
}

/** Carries a migration out. It keeps nothing in the cluster, since each step can be done again. */
export class Migrator {
  readonly #client: KubeClient;
  readonly #migration: Migration;
  readonly #supervision: Supervision;
  readonly #queue = new PQueue({ concurrency: AT_ONCE, intervalCap: WRITES_PER_SECOND / 10, interval: 100 });
  /** The CRD whose storage version every write since has had. */
  #crd: LiveCrd | undefined;
  /** What the last whole pass has left. */
  #left: Leftovers | undefined;
  #written = 0;

  constructor(client: KubeClient, migration: Migration, supervision: Supervision) {
    this.#client = client;
    this.#migration = migration;
    this.#supervision = supervision;
  }

  async attempt(): Promise<Ending> {
    const { storage } = this.#migration;
    try {
      const live = await this.#unchangedCrd();
      if (!live) return OVERTAKEN;
      if (!this.#crd) {
        const moved = storage ? await moveStorage(this.#client, live, storage) : live;
        if (storage) await awaitStorage(this.#client, moved, storage.to);
        if ((await this.#supervision.isStillSafe?.()) === false) return OVERTAKEN;
        this.#crd = moved;
      }
      const ending = await this.#objects(new Rewriter(this.#client, this.#crd, this.#migration));
      if (ending.kind !== 'done' || !storage) return ending;
      const last = await this.#unchangedCrd();
      if (last) await trimStoredVersions(this.#client, last, storage);
      return last ? ending : OVERTAKEN;
    } catch (error) {
      const kind = isRefusal(error) ? 'rejected' : 'unchecked';
      return { kind: 'stuck', refusals: [{ kind, message: messageOf(error) }], fault: kind === 'unchecked' };
    }
  }

  async #unchangedCrd(): Promise<LiveCrd | undefined> {
    if (!(await this.#supervision.isWanted())) return undefined;
    const live = await this.#client.find<LiveCrd>(crdPath(this.#migration.crd));
    const { generation = this.#migration.generation, uid = live?.metadata.uid } = this.#crd?.metadata ?? {};
    return live?.metadata.generation === generation && live?.metadata.uid === uid ? live : undefined;
  }

  async #objects(rewriter: Rewriter): Promise<Ending> {
    const earlier = this.#left;
    try {
      const again = new Leftovers();
      await this.#rewrite(rewriter, earlier?.objects ?? [], again);
      // Where all were remembered, there is no need to list again.
      if (earlier && earlier.count <= REMEMBERED) this.#left = again;
      else if (again.count < REMEMBERED) this.#left = await this.#pass(rewriter);
    } catch (error) {
      // The server's words may quote an object, except where a permission is missing.
      if (!(error instanceof ApiError) || error.status === 403) throw error;
      const cause = error.message.includes('conversion webhook')
        ? 'the conversion webhook fails'
        : `it answers ${error.status}`;
      throw new Error(`the API server cannot list or write the objects: ${cause}`, { cause: error });
    }
    if (!this.#left) return OVERTAKEN;
    const { count, refusals } = this.#left;
    return count > 0 ? { kind: 'stuck', refusals } : { kind: 'done', written: this.#written };
  }

  /** Undefined if it was broken off. */
  async #pass(rewriter: Rewriter): Promise<Leftovers | undefined> {
    const left = new Leftovers();
    let seen = (this.#written = 0);
    for await (const { items } of this.#client.pages<Stored>(rewriter.path(), { accept: METADATA_LIST, slow: true })) {
      const due = items?.filter((object) => rewriter.isDue(object)) ?? [];
      if (due.length > 0 && !(this.#migration.writesObjects && (await this.#supervision.isWanted()))) return undefined;
      await this.#rewrite(rewriter, due, left);
      this.#supervision.onProgress?.((seen += items?.length ?? 0));
    }
    return left;
  }

  async #rewrite(rewriter: Rewriter, objects: readonly Stored[], left: Leftovers): Promise<void> {
    const results = await this.#queue.addAll(objects.map((object) => () => rewriter.rewrite(object))).finally(() => {
      this.#queue.clear();
      return this.#queue.onIdle();
    });
    for (const [i, object] of objects.entries()) {
      const why = results[i];
      if (why) left.add(object, why);
      else this.#written++;
    }
  }
}
