// The HTTPS server to which the API server sends its admission requests on CRDs.
import { timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import * as z from 'zod/mini';
import { readSpec, type LiveCrd } from '../../crd/types.ts';
import { messageOf } from '../../errors.ts';
import { parseJson, sha256 } from '../../json.ts';
import { readBody } from '../../kube/client.ts';
import type { GuardOptions } from './context.ts';
import type { Credentials } from './credentials.ts';

/** A request holds the CRD twice, and the API server takes no CRD over 3 MiB. */
const MAX_REQUEST_BYTES = 8 * 1024 * 1024;
/**
 * The API server keeps an idle connection for 90 s. If the guard closed it sooner, the next request would wait for a
 * handshake, and one that crossed the close would fail and so pass unchecked.
 */
const KEEP_ALIVE_MS = 120_000;

const Texts = z.optional(z.record(z.string(), z.string()));
const Crd = z.looseObject({ metadata: z.looseObject({ name: z.string(), labels: Texts, annotations: Texts }) });
const Review = z.object({
  request: z.object({
    uid: z.string(),
    userInfo: z.object({ username: z.optional(z.string()) }),
    dryRun: z.optional(z.boolean()),
    options: z.nullish(z.object({ fieldManager: z.optional(z.string()) })),
    object: z.nullish(Crd),
    oldObject: Crd,
  }),
});

export interface AdmissionRequest {
  readonly user: string;
  readonly fieldManager: string;
  readonly isDryRun: boolean;
  readonly live: LiveCrd;
  /** The CRD as the writer wants it. Undefined for a deletion. */
  readonly desired: LiveCrd | undefined;
}

export interface PatchOperation {
  readonly op: 'add';
  readonly path: string;
  readonly value: unknown;
}

export type Admission =
  | { readonly allowed: true; readonly patch?: readonly PatchOperation[] }
  | { readonly allowed: false; readonly status: { code: number; reason: string; message: string } };

export const ALLOW: Admission = { allowed: true };

/** `stage` is the part of the webhook's path that follows the secret. */
export type Admit = (request: AdmissionRequest, stage: string) => Promise<Admission>;

export interface GuardServer {
  readonly port: number;
  /** The server has no certificate, and refuses every request, until this is called. */
  readonly useCredentials: (credentials: Credentials) => void;
}

function parseReview(body: string): { uid: string; request: AdmissionRequest } {
  const { uid, userInfo, dryRun = false, options, object, oldObject } = Review.parse(parseJson(body)).request;
  const crdOf = (crd: z.infer<typeof Crd>): LiveCrd => ({
    ...(crd as unknown as LiveCrd),
    spec: readSpec(crd.spec, 'CRD'),
  });
  const writer = { user: userInfo.username ?? '', fieldManager: options?.fieldManager ?? '', isDryRun: dryRun };
  return { uid, request: { ...writer, live: crdOf(oldObject), desired: object ? crdOf(object) : undefined } };
}

function reviewOf(uid: string, admission: Admission): string {
  const patch = admission.allowed && admission.patch && Buffer.from(JSON.stringify(admission.patch)).toString('base64');
  const response = { uid, ...admission, ...(patch && { patch, patchType: 'JSONPatch' }) };
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response });
}

const isSame = (a: string, b: string): boolean => timingSafeEqual(Buffer.from(sha256(a)), Buffer.from(sha256(b)));

/** Starts the server. Any answer but 200 lets the write through. */
export async function startServer({ address, log, signal }: GuardOptions, admit: Admit): Promise<GuardServer> {
  let credentials: Credentials | undefined;
  async function answer(message: IncomingMessage): Promise<{ status: number; body?: string }> {
    const [, token = '', stage = ''] = (message.url ?? '').split(/[/?]/);
    if (message.method !== 'POST' || !credentials || !isSame(token, credentials.token)) return { status: 404 };
    if (Number(message.headers['content-length']) > MAX_REQUEST_BYTES) return { status: 413 };
    const review = await readBody(message, MAX_REQUEST_BYTES)
      .then(parseReview)
      .catch(() => undefined);
    if (!review) return { status: 400 };
    try {
      return { status: 200, body: reviewOf(review.uid, await admit(review.request, stage)) };
    } catch (error) {
      const crd = review.request.live.metadata.name;
      log.error({ crd, error: messageOf(error) }, 'the guard has let a write through unchecked');
      return { status: 500 };
    }
  }

  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (message, response) => {
    void answer(message).then(({ status, body }) => {
      // Closing the connection spares reading the rest of a request that was refused.
      const headers = body ? { 'Content-Type': 'application/json' } : { Connection: 'close' };
      response.writeHead(status, headers).end(body);
    });
  });
  await once(server.listen({ ...address, signal }), 'listening');
  const { port } = server.address() as AddressInfo;
  log.info({ guardPort: port }, 'the guard is listening');
  const useCredentials = (next: Credentials): void => {
    if (next.cert !== credentials?.cert) server.setSecureContext(next);
    credentials = next;
  };
  return { port, useCredentials };
}
