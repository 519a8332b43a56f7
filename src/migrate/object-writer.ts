import { setTimeout as sleep } from 'node:timers/promises';
import { FIELD_MANAGER } from '../crd/field-owners.ts';
import { lostValues, userFieldsOf } from '../crd/lost-values.ts';
import { movedOwners, namesAny } from '../crd/object-owners.ts';
import type { CrdSpec, FieldOwner, LiveCrd } from '../crd/types.ts';
import { hasWebhook, servedVersions } from '../crd/versions.ts';
import { ApiError, hasStatus } from '../errors.ts';
import { digestOf, type JsonObject } from '../json.ts';
import { METADATA, type KubeClient } from '../kube/client.ts';
import { customResourcePath, type ObjectMeta } from '../kube/objects.ts';
import { CONFLICT, obstacleIn, type Obstacle } from './obstacle.ts';

export interface CustomResource {
  readonly metadata: ObjectMeta & { readonly managedFields?: readonly FieldOwner[] };
}
export type WholeResource = CustomResource & JsonObject;

export interface RewriteOptions {
  /** The version to write through. */
  readonly version: string;
  /** The versions that the object's managedFields must stop naming, and the version that takes their place. */
  readonly rename?: { readonly from: readonly string[]; readonly to: string };
  /** Tells whether the object is known to be stored in this version, so that a write through it converts only once. */
  readonly isStoredIn?: (version: string) => boolean;
  readonly dryRun?: 'All';
}

/** Digests of how an object reads, and how a write of it would turn out. Both change with the object or the webhook. */
export interface ConversionDigests {
  readonly reads: string;
  readonly dryRuns: string;
}

const ATTEMPTS = 8;
const CONFLICTED = Symbol('the object has changed since it was read');

/** Makes a migration's requests for single objects of one CRD. A method returns the obstacle that it meets, if any. */
export class ObjectWriter {
  readonly #client: KubeClient;
  readonly #crd: string;
  readonly #spec: CrdSpec;

  constructor(client: KubeClient, { metadata, spec }: LiveCrd) {
    this.#client = client;
    this.#crd = metadata.name;
    this.#spec = spec;
  }

  path(version: string, object?: ObjectMeta): string {
    return customResourcePath(this.#spec, version, object);
  }

  /**
   * Takes the object from `version` to the storage version and back in a dry run, since no schema tells what a webhook
   * drops. `listed` is the whole object in that version, if the caller has it, and spares a read.
   */
  roundTrip(metadata: ObjectMeta, version: string, listed?: WholeResource): Promise<Obstacle | undefined> {
    return this.#withRetries(metadata, version, async (isFirst) => {
      const before = isFirst && listed ? listed : await this.#read(metadata, version);
      const after = await this.#dryRun(metadata, version);
      const paths = lostValues(version, before, after);
      if (paths.length === 0) return undefined;
      return after.metadata.resourceVersion === before.metadata.resourceVersion
        ? { kind: 'lossy-webhook', paths }
        : CONFLICTED;
    });
  }

  /** Writes the object back unchanged. If the schema of that version rejects it, another served version is tried. */
  async rewrite(object: CustomResource, options: RewriteOptions): Promise<Obstacle | undefined> {
    const obstacle = await this.#rewriteThrough(object, options);
    if (obstacle?.kind !== 'schema') return obstacle;
    for (const version of servedVersions(this.#spec).filter((name) => name !== options.version)) {
      if (!(await this.#showsAll(object.metadata, version, options))) continue;
      if (!(await this.#rewriteThrough(object, { ...options, version }))) return undefined;
    }
    return obstacle;
  }

  async conversionDigests(metadata: ObjectMeta, versions: readonly string[]): Promise<ConversionDigests> {
    const answerTo = (request: Promise<WholeResource>): Promise<unknown> =>
      request.then(
        (object) => [userFieldsOf(object), Object.keys({ ...object.metadata.labels, ...object.metadata.annotations })],
        (error: unknown) => {
          if (!(error instanceof ApiError)) throw error;
          return error.status;
        },
      );
    const reads = await Promise.all(versions.map((version) => answerTo(this.#read(metadata, version))));
    const dryRuns = await Promise.all(versions.map((version) => answerTo(this.#dryRun(metadata, version))));
    return { reads: digestOf(reads), dryRuns: digestOf(dryRuns) };
  }

  #read(metadata: ObjectMeta, version: string): Promise<WholeResource> {
    return this.#client.request(this.path(version, metadata));
  }

  #dryRun(metadata: ObjectMeta, version: string): Promise<WholeResource> {
    return this.#client.mergePatch(this.path(version, metadata), {}, { dryRun: 'All' }, 'application/json');
  }

  /** Tells whether this version shows all the object's values. A write through a version keeps only those it shows. */
  async #showsAll(metadata: ObjectMeta, version: string, options: RewriteOptions): Promise<boolean> {
    if (hasWebhook(this.#spec)) return options.isStoredIn?.(version) ?? false;
    const whole = await this.#client.find<WholeResource>(this.path(options.version, metadata));
    const shown = await this.#client.find<WholeResource>(this.path(version, metadata));
    return !whole || !shown || lostValues(version, whole, shown).length === 0;
  }

  /** Sends an empty patch, which cannot undo anyone's change, and whose result is stored in the storage version. */
  #rewriteThrough(listed: CustomResource, { version, rename, dryRun }: RewriteOptions): Promise<Obstacle | undefined> {
    const path = this.path(version, listed.metadata);
    const namesOldVersion = ({ metadata }: CustomResource): boolean =>
      namesAny(metadata.managedFields, rename?.from ?? []);
    return this.#withRetries(listed.metadata, version, async (isFirst) => {
      const object = isFirst ? listed : await this.#client.request<CustomResource>(path, { accept: METADATA });
      const { resourceVersion, managedFields: owners = [] } = object.metadata;
      const managedFields = rename && movedOwners(owners, rename.from, `${this.#spec.group}/${rename.to}`);
      const patch = namesOldVersion(object) ? { metadata: { resourceVersion, managedFields } } : {};
      const written = await this.#client.mergePatch<CustomResource>(path, patch, {
        fieldManager: FIELD_MANAGER,
        dryRun,
      });
      return namesOldVersion(written) ? CONFLICTED : undefined;
    });
  }

  /** Tries again after a conflict, and after a failed conversion, since a webhook may fail only now and then. */
  async #withRetries(
    { name }: ObjectMeta,
    version: string,
    request: (isFirst: boolean) => Promise<Obstacle | typeof CONFLICTED | undefined>,
  ): Promise<Obstacle | undefined> {
    let obstacle = CONFLICT;
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      try {
        const answer = await request(attempt === 0);
        if (answer !== CONFLICTED) return answer;
      } catch (error) {
        // The message is compared, because an API server that does not serve the version yet also answers 404.
        if (hasStatus(error, 404) && error.message === `${this.#crd} "${name}" not found`) return undefined;
        const found = hasStatus(error, 409) ? CONFLICT : obstacleIn(error, this.#spec, version);
        if (!found) throw error;
        if (found.kind !== 'conflict' && found.kind !== 'conversion') return found;
        obstacle = found;
        if (found.kind === 'conversion') await sleep(50 * attempt);
      }
    }
    return obstacle;
  }
}
