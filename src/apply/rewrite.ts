import { FIELD_MANAGER } from '../crd/field-owners.ts';
import { movedOwners, namesAny } from '../crd/object-owners.ts';
import { formatPath } from '../crd/schema.ts';
import type { FieldOwner, LiveCrd } from '../crd/types.ts';
import { vanished } from '../crd/vanished.ts';
import { hasWebhook, nearestServed, servedVersions, storageOf } from '../crd/versions.ts';
import { ApiError, hasStatus, isRefusal } from '../errors.ts';
import type { JsonObject } from '../json.ts';
import { METADATA, type KubeClient } from '../kube/client.ts';
import { resourcePath, type ObjectMeta } from '../kube/objects.ts';
import type { Migration } from '../plan/verdict.ts';

export interface Stored {
  readonly metadata: ObjectMeta & { readonly managedFields?: readonly FieldOwner[] };
}

/** Why an object was left as it is: the paths that its conversion would lose, or words that quote nothing of it. */
export type Unwritten = { readonly paths: readonly string[] } | { readonly cause: string };

const ATTEMPTS = 8;

function causeOf({ status, message }: ApiError): string {
  const [, who, name = ''] = /(webhook|ValidatingAdmissionPolicy) ["']([\w.-]+)["']/.exec(message) ?? [];
  return who ? `the ${who} ${name} does not admit the write` : `the API server refuses the write with ${status}`;
}

/** Writes single objects of a CRD back, unchanged but for the API versions in their managedFields. */
export class Rewriter {
  readonly #client: KubeClient;
  readonly #crd: LiveCrd;
  readonly #migration: Migration;

  constructor(client: KubeClient, crd: LiveCrd, migration: Migration) {
    this.#client = client;
    this.#crd = crd;
    this.#migration = migration;
  }

  path({ namespace, name }: Partial<ObjectMeta> = {}, version = nearestServed(this.#crd.spec) ?? ''): string {
    return resourcePath(`${this.#crd.spec.group}/${version}`, this.#crd.spec.names.plural, namespace, name);
  }

  isDue({ metadata }: Stored): boolean {
    return this.#migration.storage !== undefined || namesAny(metadata.managedFields, this.#migration.disown);
  }

  /** Undefined once the object is done, or gone. */
  async rewrite(listed: Stored): Promise<Unwritten | undefined> {
    const { metadata } = listed;
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      try {
        const object =
          attempt === 0 ? listed : await this.#client.request<Stored>(this.path(metadata), { accept: METADATA });
        const paths = await this.#lostInConversion(metadata);
        if (paths.length > 0) return { paths };
        if (await this.#write(object)) return undefined;
      } catch (error) {
        // An API server that does not serve the version yet answers 404 too, in other words.
        if (hasStatus(error, 404) && error.message === `${this.#migration.crd} "${metadata.name}" not found`)
          return undefined;
        if (isRefusal(error) && !/ cannot (get|patch) resource /.test(error.message)) return { cause: causeOf(error) };
        if (!hasStatus(error, 409)) throw error;
      }
    }
    return { cause: 'something else keeps changing them' };
  }

  /** An empty patch cannot undo anyone's change, and the API server stores its result in the storage version. */
  async #write({ metadata }: Stored): Promise<boolean> {
    const [{ resourceVersion, managedFields = [] }, { disown }, { spec }] = [metadata, this.#migration, this.#crd];
    const moved =
      namesAny(managedFields, disown) && movedOwners(managedFields, disown, `${spec.group}/${storageOf(spec)}`);
    const patch = moved ? { metadata: { resourceVersion, managedFields: moved } } : {};
    const written = await this.#client.mergePatch<Stored>(this.path(metadata), patch, { fieldManager: FIELD_MANAGER });
    return !namesAny(written.metadata.managedFields, disown);
  }

  /** No schema tells what a webhook drops. A dry run through the old version takes the object there and back. */
  async #lostInConversion(metadata: ObjectMeta): Promise<string[]> {
    const [{ storage, from, forced }, { spec, status }] = [this.#migration, this.#crd];
    if (!storage || forced || !hasWebhook(spec)) return [];
    const paths: string[] = [];
    for (const version of servedVersions(spec).filter(
      (name) => from.includes(name) && status?.storedVersions?.includes(name),
    )) {
      const path = this.path(metadata, version);
      const { metadata: read, ...before } = await this.#client.request<Stored & JsonObject>(path);
      const patch = { metadata: { resourceVersion: read.resourceVersion } };
      const after = await this.#client.mergePatch<JsonObject>(path, patch, { dryRun: 'All' }, 'application/json');
      paths.push(...vanished(before, after).flatMap((lost) => (lost[0] === 'status' ? [] : formatPath(version, lost))));
    }
    return [...new Set(paths)];
  }
}
