import { setTimeout as sleep } from 'node:timers/promises';
import { compare } from '../crd/compare.ts';
import { servedVersions } from '../crd/versions.ts';
import { diffSchemas, formatChangePath } from '../crd/diff.ts';
import { servingFaultOf, type Expectation, type Probe } from '../crd/expectation.ts';
import { rootSchema } from '../crd/schema.ts';
import type { CrdMetadata, CrdSpec, LiveCrd } from '../crd/types.ts';
import { ApiError, hasStatus, isTransient, TransientError } from '../errors.ts';
import { parseJson } from '../json.ts';
import { METADATA, type KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { crdPath, resourcePath } from '../kube/objects.ts';
import { publishedSchemas } from './published-schemas.ts';

// Waits until the API server serves the CRDs that were written. The Established condition cannot tell, because it stays
// true through an update, while the old schema goes on pruning writes for up to half a second.

export interface WrittenCrd {
  readonly expectation: Expectation;
  /** The spec that was written, as JSON. */
  readonly spec: string;
  readonly written: CrdMetadata;
}

const DEADLINE_MS = 30_000;
/** The OpenAPI document lags by about a second. Its schema is not a faithful copy, so it may never match. */
const OPENAPI_DEADLINE_MS = 5000;
const USUAL_LAG_MS = 500;

/** The CRD that we wait for will never be served. A 409 makes the release be planned again, as after any conflict. */
const overwritten = (name: string): ApiError =>
  new ApiError(409, `something else changed or deleted CRD ${name} before it was served`);

/** Calls `done` until it returns true. Returns false if the time runs out. */
export async function poll(
  intervalMs: number,
  deadlineMs: number,
  done: (elapsedMs: number) => Promise<boolean>,
): Promise<boolean> {
  const start = Date.now();
  while (!(await done(Date.now() - start))) {
    if (Date.now() - start > deadlineMs) return false;
    await sleep(Math.max(intervalMs, (Date.now() - start) / 50));
  }
  return true;
}

async function assertServable(client: KubeClient, { name, versions, unserved }: Expectation): Promise<void> {
  const crd = await client.find<LiveCrd>(crdPath(name));
  const serves = (version: string): boolean => crd !== undefined && servedVersions(crd.spec).includes(version);
  if (!crd || !versions.every(serves) || unserved.some(serves)) throw overwritten(name);
  const fault = servingFaultOf(crd);
  if (fault) throw new Error(fault);
}

/** `listed` has each resource that discovery shows, as `GROUP/VERSION/PLURAL`. */
export function isDiscovered({ group, plural, versions, unserved }: Expectation, listed: ReadonlySet<string>): boolean {
  const isListed = (version: string): boolean => listed.has(`${group}/${version}/${plural}`);
  return versions.every(isListed) && !unserved.some(isListed);
}

/** Waits until discovery lists the CRDs, which it does only once they are established. */
export async function awaitDiscovery(client: KubeClient, crds: readonly { expectation: Expectation }[]): Promise<void> {
  let missing = crds.map(({ expectation }) => expectation);
  // Large CRDs take a second or two, and fetching them meanwhile would slow the API server down.
  let nextCheckMs = 3000;
  const listed = await poll(25, DEADLINE_MS, async (elapsedMs) => {
    const served = new Set(
      (missing.length > 0 ? await discover(client) : []).map(({ apiVersion, resource }) => `${apiVersion}/${resource}`),
    );
    missing = missing.filter((expectation) => !isDiscovered(expectation, served));
    if (elapsedMs > nextCheckMs) {
      nextCheckMs += 2000;
      for (const expectation of missing) await assertServable(client, expectation);
    }
    return missing.length === 0;
  });
  if (!listed)
    throw new TransientError(`the API server does not yet list ${missing.map(({ name }) => name).join(', ')}`);
}

/** Throws if someone else has overwritten the CRD. A new generation proves nothing, since a CA injector causes one. */
async function assertStillWritten(client: KubeClient, { spec, written }: WrittenCrd): Promise<void> {
  const path = crdPath(written.name);
  const now = (await client.find<Pick<LiveCrd, 'metadata'>>(path, { accept: METADATA }))?.metadata;
  if (now && now.uid === written.uid && now.generation === written.generation) return;
  const live = await client.find<LiveCrd>(path);
  if (!live || compare(live, parseJson(spec) as CrdSpec).changes.length > 0) throw overwritten(written.name);
}

/** Tells from the answer to a probe which schema the API server has used. Only a failed strict decoding tells that. */
export function schemaShownBy(answer: unknown, probe: Probe): 'new' | 'old' | undefined {
  const unknownFields = hasStatus(answer, 400) ? answer.message.split('unknown field').length - 1 : 0;
  if (unknownFields === 0) return undefined;
  return unknownFields === probe.unknownFields ? 'new' : 'old';
}

/** Waits until a dry run shows the new schema. Returns false if the probe cannot tell, as when we may not create it. */
async function awaitProbe(client: KubeClient, update: WrittenCrd, probe: Probe, namespace: string): Promise<boolean> {
  const { name, group, plural, namespaced } = update.expectation;
  const path = resourcePath(`${group}/${probe.version}`, plural, namespaced ? namespace : undefined);
  let schema: ReturnType<typeof schemaShownBy>;
  const served = await poll(20, DEADLINE_MS, async (elapsedMs) => {
    if (elapsedMs > USUAL_LAG_MS) await assertStillWritten(client, update);
    const request = {
      method: 'POST',
      body: JSON.stringify(probe.object),
      query: { dryRun: 'All', fieldValidation: 'Strict' },
    } as const;
    const answer = await client.request(path, request).catch((error: unknown) => error);
    if (isTransient(answer)) throw answer;
    schema = schemaShownBy(answer, probe);
    return schema !== 'old';
  });
  if (!served) throw new TransientError(`the API server still serves the old schema of ${name}`);
  return schema === 'new';
}

/** Waits until the published OpenAPI document shows the changes, and gives up quietly at the deadline. */
async function awaitOpenApi(client: KubeClient, update: WrittenCrd): Promise<void> {
  const { expectation, spec: json } = update;
  const spec = parseJson(json) as CrdSpec;
  const version = spec.versions.find(({ name }) => name === expectation.changes[0]?.version);
  if (!version) return;
  const changed = new Set(expectation.changes.map((change) => `${change.kind} ${formatChangePath(change)}`));

  await poll(200, OPENAPI_DEADLINE_MS, async (elapsedMs) => {
    if (elapsedMs > USUAL_LAG_MS) await assertStillWritten(client, update);
    const published = (await publishedSchemas(client, `${spec.group}/${version.name}`)).get(spec.names.kind);
    const pending =
      published &&
      diffSchemas(
        version.name,
        rootSchema(spec, { ...version, schema: { openAPIV3Schema: published } }),
        rootSchema(spec, version),
      );
    return pending?.every((change) => !changed.has(`${change.kind} ${formatChangePath(change)}`)) ?? false;
  });
}

/** The API server takes in updates in order, so all are served once the last one that changed a schema is. */
export const lastSchemaChange = (updates: readonly WrittenCrd[]): WrittenCrd | undefined =>
  updates
    .filter(({ expectation }) => expectation.changes.length > 0)
    .toSorted((a, b) => Number(a.written.resourceVersion) - Number(b.written.resourceVersion))
    .at(-1);

/** Waits until the new schemas are served. */
export async function awaitSchemas(
  client: KubeClient,
  updates: readonly WrittenCrd[],
  namespace: string,
): Promise<void> {
  const last = lastSchemaChange(updates);
  if (!last) return;
  const { probe } = last.expectation;
  if (!probe || !(await awaitProbe(client, last, probe, namespace))) await awaitOpenApi(client, last);
}
