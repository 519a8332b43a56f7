// The HTTPS server to which the API server sends its admission requests on CRDs.
import { timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Logger } from 'pino';
import * as z from 'zod/mini';
import { readSpec, type LiveCrd } from '../../crd/types.ts';
import { messageOf } from '../../errors.ts';
import { parseJson, sha256 } from '../../json.ts';
import { readBody } from '../../kube/client.ts';

/** A request holds the CRD twice, and the API server takes no CRD over 3 MiB. */
export const MAX_REQUEST_BYTES = 8 * 1024 * 1024;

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

export interface GuardServerOptions {
  /** The first part of the webhook's path. Undefined until the Secret has been read. */
  readonly secret: () => string | undefined;
  /** `stage` is the rest of the path. */
  readonly admit: (request: AdmissionRequest, stage: string) => Promise<Admission>;
  readonly log: Logger;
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

/** The server has no certificate until `setSecureContext` gives it one. Any answer but 200 lets the write through. */
export function guardServer({ secret, admit, log }: GuardServerOptions): Server {
  async function answer(message: IncomingMessage): Promise<{ status: number; body?: string }> {
    const [, given = '', stage = ''] = (message.url ?? '').split(/[/?]/);
    const expected = secret();
    if (message.method !== 'POST' || expected === undefined || !isSame(given, expected)) return { status: 404 };
    if (Number(message.headers['content-length']) > MAX_REQUEST_BYTES) return { status: 413 };
    const review = await readBody(message, MAX_REQUEST_BYTES)
      .then(parseReview)
      .catch(() => undefined);
    if (!review) return { status: 400 };
    try {
      return { status: 200, body: reviewOf(review.uid, await admit(review.request, stage)) };
    } catch (error) {
      log.error(
        { crd: review.request.live.metadata.name, error: messageOf(error) },
        'the guard has let a write through unchecked',
      );
      return { status: 500 };
    }
  }

  return createServer((message, response) => {
    void answer(message).then(({ status, body }) => {
      // Closing the connection spares reading the rest of a request that was refused.
      const headers = body ? { 'Content-Type': 'application/json' } : { Connection: 'close' };
      response.writeHead(status, headers).end(body);
    });
  });
}
