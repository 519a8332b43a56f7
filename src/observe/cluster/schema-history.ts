import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzipSync, gzip, gzipSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import { compare } from '../../crd/compare.ts';
import { FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import type { CrdMetadata, CrdSpec, LiveCrd } from '../../crd/types.ts';
import { parseJson } from '../../json.ts';

interface Sighting {
  readonly uid: string;
  readonly generation: number | undefined;
  readonly spec: Buffer;
  /** What someone else narrowed it to. */
  readonly narrowed?: Buffer;
}

/** By then helm-controller has its answer. */
const COMPRESS_AFTER_MS = 10_000;
const GZIP_MAGIC = 0x1f;
/** Up to here compressing takes a millisecond, and after a restart the many copies would add up. */
const SMALL_BYTES = 100_000;

const pack = (json: string): Buffer =>
  json.length > SMALL_BYTES ? Buffer.from(json) : gzipSync(json, { level: 1, chunkSize: 2048 });

const unpack = (data: Buffer): CrdSpec =>
  parseJson((data[0] === GZIP_MAGIC ? gunzipSync(data) : data).toString()) as CrdSpec;

function hidesPaths(earlier: CrdSpec, live: LiveCrd): boolean {
  // Another pod of ours has looked at the objects first.
  if (live.metadata.managedFields?.some((owner) => owner.manager === FIELD_MANAGER && owns(owner, 'spec', 'versions')))
    return false;
  const { changes } = compare({ ...live, spec: earlier }, live.spec);
  return changes.some(({ kind, path }) => path.length > 0 && (kind === 'removed' || kind === 'pruned'));
}

/** Each CRD as it was last seen. A path that leaves it hides values, which stay in etcd until their object is written. */
export class SchemaHistory {
  readonly #compressions = new PQueue({ concurrency: 1 });
  readonly #crds = new LRUCache<string, Sighting>({
    maxSize: 32 * 1024 * 1024,
    sizeCalculation: ({ spec, narrowed }) => 256 + spec.length + (narrowed?.length ?? 0),
  });

  /** `earlier` is set while paths are hidden, and `narrowed` once they are back and may be let go. */
  saw(key: string, live: LiveCrd): { earlier?: CrdSpec; narrowed?: CrdSpec } {
    const { uid, generation } = live.metadata;
    const last = this.#crds.get(key);
    if (last?.uid === uid && last.generation === generation)
      return { narrowed: last.narrowed && { ...live.spec, versions: unpack(last.narrowed).versions } };
    const spec = pack(JSON.stringify(live.spec));
    const earlier = last?.uid === uid ? unpack(last.spec) : undefined;
    const hidden = last && earlier && hidesPaths(earlier, live);
    this.#set(key, hidden ? { ...last, narrowed: spec } : { uid, generation, spec });
    return hidden ? { earlier } : {};
  }

  wrote(key: string, { uid, generation }: CrdMetadata, spec: string, stillToLetGo: boolean): void {
    this.#set(key, {
      uid,
      generation,
      spec: pack(spec),
      narrowed: stillToLetGo ? this.#crds.get(key)?.narrowed : undefined,
    });
  }

  forget(key: string): void {
    this.#crds.delete(key);
  }

  #set(key: string, sighting: Sighting): void {
    this.#crds.set(key, sighting);
    if (sighting.spec[0] !== GZIP_MAGIC) void this.#compressLater(key);
  }

  async #compressLater(key: string): Promise<void> {
    await sleep(COMPRESS_AFTER_MS, undefined, { ref: false });
    const sighting = this.#crds.peek(key);
    if (!sighting || sighting.spec[0] === GZIP_MAGIC) return;
    const spec = Buffer.from(await this.#compressions.add(() => promisify(gzip)(sighting.spec, { level: 1 })));
    if (this.#crds.peek(key) === sighting) this.#crds.set(key, { ...sighting, spec });
  }
}
