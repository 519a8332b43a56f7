import { CRD_API_VERSION, CRD_KIND } from '../../chart/collect.ts';
import { takeOver } from '../../crd/field-owners.ts';
import type { CrdMetadata, CrdSpec, LiveCrd, Marks } from '../../crd/types.ts';
import { escapeForYaml, parseJson } from '../../json.ts';
import { APPLY, hasStatus, METADATA, MERGE_PATCH, type KubeClient, type Request } from '../../kube/client.ts';
import { crdPath } from '../../kube/objects.ts';

/** One CRD, ready to be sent. */
export interface Write {
  readonly name: string;
  readonly manager: string;
  readonly marks: Marks;
  /** JSON, which takes a fraction of the memory of the parsed spec. */
  readonly spec: string;
  /** The CRD that was checked. The write fails with a 409 if the cluster has another. */
  readonly live: CrdMetadata | undefined;
  readonly dropsWebhook: boolean;
}

interface Written {
  readonly metadata: CrdMetadata;
}

/** No object has this version, so an apply that carries it can create the CRD and cannot change one. */
const MUST_NOT_EXIST = '1';

function manifest({ name, marks, spec }: Write, live: CrdMetadata | undefined, absentVersion?: string): string {
  const metadata = { name, ...marks, uid: live?.uid, resourceVersion: live?.resourceVersion ?? absentVersion };
  return `{"apiVersion":"${CRD_API_VERSION}","kind":"${CRD_KIND}","metadata":${JSON.stringify(metadata)},"spec":${spec}}`;
}

function applyRequest(write: Write, live: CrdMetadata | undefined, dryRun?: 'All'): Request {
  const body = escapeForYaml(manifest(write, live, MUST_NOT_EXIST));
  return {
    method: 'PATCH',
    contentType: APPLY,
    accept: METADATA,
    body,
    // With any other validation the API server parses the body twice. An unknown key fails all the same.
    query: { fieldManager: write.manager, force: 'true', fieldValidation: 'Ignore', dryRun },
  };
}

/** Changes the versions and the conversion in one step, so that no object is ever converted wrongly. */
function dropWebhookRequest({ spec, live, manager }: Write, dryRun?: 'All'): Request {
  const patch = {
    metadata: { resourceVersion: live?.resourceVersion },
    spec: { ...(parseJson(spec) as CrdSpec), conversion: { strategy: 'None', webhook: null } },
  };
  return {
    method: 'PATCH',
    contentType: MERGE_PATCH,
    body: JSON.stringify(patch),
    query: { fieldManager: manager, dryRun },
  };
}

/** Takes the spec from a dry run that is not an apply, and so has dropped the keys that the server does not know. */
function cleaned(write: Write, { spec }: LiveCrd): Write {
  return { ...write, spec: JSON.stringify({ ...spec, conversion: (parseJson(write.spec) as CrdSpec).conversion }) };
}

/** Has the API server check a write. Returns it in a form that the server takes, and whether the spec would change. */
export async function dryRun(client: KubeClient, write: Write): Promise<{ write: Write; changesSpec: boolean }> {
  const { name, live } = write;
  const apply = async (candidate: Write): Promise<{ write: Write; changesSpec: boolean }> => {
    const { metadata } = await client.request<Written>(crdPath(name), applyRequest(candidate, live, 'All'));
    return { write: candidate, changesSpec: metadata.generation !== live?.generation };
  };
  if (write.dropsWebhook)
    return {
      write: cleaned(write, await client.request(crdPath(name), dropWebhookRequest(write, 'All'))),
      changesSpec: true,
    };
  try {
    return await apply(write);
  } catch (error) {
    if (!hasStatus(error, 500) || !error.message.includes('failed to create typed patch object')) throw error;
    const request: Request = { method: live ? 'PUT' : 'POST', body: manifest(write, live), query: { dryRun: 'All' } };
    return apply(cleaned(write, await client.request(crdPath(live && name), request)));
  }
}

/** Applies the CRD in place, first taking over the fields of whoever installed it. */
export async function send(client: KubeClient, write: Write): Promise<CrdMetadata> {
  const path = crdPath(write.name);
  let { live } = write;
  if (write.dropsWebhook)
    live = (await client.request<Written>(path, { ...dropWebhookRequest(write), accept: METADATA })).metadata;
  const managedFields = live && takeOver(live, write.manager);
  if (live && managedFields) {
    const patch = { metadata: { resourceVersion: live.resourceVersion, managedFields } };
    live = (await client.mergePatch<Written>(path, patch, write.manager)).metadata;
  }
  return (await client.request<Written>(path, applyRequest(write, live))).metadata;
}
