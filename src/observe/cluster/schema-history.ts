// Keeps the last spec seen of each CRD, so that the sidecar can put back fields that someone else removes. The values
// of a removed field stay in etcd until their object is next written, so putting the field back saves them.
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzipSync, gzip, gzipSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import { compare } from '../../crd/compare.ts';
import { FIELD_MANAGER, owns } from '../../crd/field-owners.ts';
import type { CrdMetadata, CrdSpec, LiveCrd } from '../../crd/types.ts';
import { parseJson } from '../../json.ts';

interface KnownSpec {
  readonly uid: string;
  readonly generation: number | undefined;
  /** JSON, which may be gzipped. */
  readonly spec: Buffer;
  /** The spec as someone else left it, after removing fields. */
  readonly narrowed?: Buffer;
}

/** A large spec is compressed only after this delay, by which time helm-controller has its answer from the gate. */
const COMPRESS_AFTER_MS = 10_000;
const GZIP_MAGIC = 0x1f;
/**
 * Compressing a spec of this size takes a millisecond. Left uncompressed, the many specs read after a restart add up.
 */
const COMPRESS_AT_ONCE_BYTES = 100_000;

const pack = (json: string): Buffer =>
  json.length > COMPRESS_AT_ONCE_BYTES ? Buffer.from(json) : gzipSync(json, { level: 1, chunkSize: 2048 });

const unpack = (data: Buffer): CrdSpec =>
  parseJson((data[0] === GZIP_MAGIC ? gunzipSync(data) : data).toString()) as CrdSpec;

function othersRemovedFields(earlier: CrdSpec, live: LiveCrd): boolean {
  // If another pod of the sidecar has written the spec, it checked the objects before it removed anything.
  if (live.metadata.managedFields?.some((owner) => owner.manager === FIELD_MANAGER && owns(owner, 'spec', 'versions')))
    return false;
  const { changes } = compare({ ...live, spec: earlier }, live.spec);
  return changes.some(({ kind, path }) => path.length > 0 && (kind === 'removed' || kind === 'pruned'));
}

export class SchemaHistory {
  readonly #compressions = new PQueue({ concurrency: 1 });
  readonly #crds = new LRUCache<string, KnownSpec>({
    maxSize: 32 * 1024 * 1024,
    sizeCalculation: ({ spec, narrowed }) => 256 + spec.length + (narrowed?.length ?? 0),
  });

  /**
   * Returns the `earlier` spec while fields are missing from the live CRD, and the `narrowed` one once they are put
   * back.
   */
  noteLive(key: string, live: LiveCrd): { earlier?: CrdSpec; narrowed?: CrdSpec } {
    const { uid, generation } = live.metadata;
    const last = this.#crds.get(key);
    if (last?.uid === uid && last.generation === generation)
      return { narrowed: last.narrowed && { ...live.spec, versions: unpack(last.narrowed).versions } };
    const spec = pack(JSON.stringify(live.spec));
    const earlier = last?.uid === uid ? unpack(last.spec) : undefined;
    const fieldsRemoved = last && earlier && othersRemovedFields(earlier, live);
    this.#set(key, fieldsRemoved ? { ...last, narrowed: spec } : { uid, generation, spec });
    return fieldsRemoved ? { earlier } : {};
  }

  /** With `keepNarrowed`, the write has put fields back, and a later write is to remove them again. */
  noteWrite(key: string, { uid, generation }: CrdMetadata, spec: string, keepNarrowed: boolean): void {
    this.#set(key, {
      uid,
      generation,
      spec: pack(spec),
      narrowed: keepNarrowed ? this.#crds.get(key)?.narrowed : undefined,
    });
  }

  forget(key: string): void {
    this.#crds.delete(key);
  }

  #set(key: string, known: KnownSpec): void {
    this.#crds.set(key, known);
    if (known.spec[0] !== GZIP_MAGIC) void this.#compressLater(key);
  }

  async #compressLater(key: string): Promise<void> {
    await sleep(COMPRESS_AFTER_MS, undefined, { ref: false });
    const known = this.#crds.peek(key);
    if (!known || known.spec[0] === GZIP_MAGIC) return;
    const spec = Buffer.from(await this.#compressions.add(() => promisify(gzip)(known.spec, { level: 1 })));
    if (this.#crds.peek(key) === known) this.#crds.set(key, { ...known, spec });
  }
}
