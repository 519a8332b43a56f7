// The guard's certificate and the secret part of its path. All pods share them through one Secret, so that any of them
// can answer the API server.
import { createPrivateKey, randomBytes, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { Worker } from 'node:worker_threads';
import { FIELD_MANAGER } from '../../crd/field-owners.ts';
import { MUST_NOT_EXIST } from '../../crd/write.ts';
import { GUARD_NAME } from '../../flux/guard.ts';
import type { KubeClient } from '../../kube/client.ts';
import { resourcePath, type KubeObject } from '../../kube/objects.ts';
import type { CertificateRequest } from './certificate-worker.ts';
import { LABELS } from './manifests.ts';

export interface Credentials {
  readonly cert: string;
  readonly key: string;
  /** The secret part of the webhook's path. */
  readonly token: string;
}

const DAY_MS = 24 * 3600 * 1000;
const LIFETIME_MS = 365 * DAY_MS;
const RENEW_BEFORE_MS = 30 * DAY_MS;

/** Returns undefined if the certificate is broken, or does not fit its key. */
function readCertificate({ cert, key }: Credentials): X509Certificate | undefined {
  try {
    const certificate = new X509Certificate(cert);
    return certificate.checkPrivateKey(createPrivateKey(key)) ? certificate : undefined;
  } catch {
    return undefined;
  }
}

function staysValidFor(certificate: X509Certificate, host: string): boolean {
  const match = isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host);
  return match !== undefined && certificate.validToDate.getTime() > Date.now() + RENEW_BEFORE_MS;
}

async function makeCertificate(hosts: readonly string[]): Promise<Pick<Credentials, 'cert' | 'key'>> {
  // The certificate is valid from yesterday, because the API server's clock may be behind ours.
  const validity = { notBeforeDate: new Date(Date.now() - DAY_MS), notAfterDate: new Date(Date.now() + LIFETIME_MS) };
  const workerData: CertificateRequest = { hosts, ...validity };
  const worker = new Worker(new URL('certificate-worker.js', import.meta.url), { workerData });
  const [made] = (await once(worker, 'message')) as [Pick<Credentials, 'cert' | 'key'>];
  return made;
}

/**
 * Reads the Secret, and writes it first if it is missing, broken or about to expire. Of two pods that write at once, one
 * gets a 409 and then finds the other's Secret.
 */
export async function ensureCredentials(client: KubeClient, namespace: string, host: string): Promise<Credentials> {
  const path = resourcePath('v1', 'secrets', namespace, GUARD_NAME);
  const secret = await client.find<KubeObject & { data?: Partial<Record<string, string>> }>(path);
  const read = (key: string): string => Buffer.from(secret?.data?.[key] ?? '', 'base64').toString();
  const stored = { cert: read('tls.crt'), key: read('tls.key'), token: read('token') };
  const certificate = readCertificate(stored);
  const hasToken = /^[\da-f]{64}$/.test(stored.token);
  if (hasToken && certificate && staysValidFor(certificate, host)) return stored;

  // The earlier hosts stay, so that two sidecars with different addresses do not renew the certificate in turns.
  const earlierHosts = certificate?.subjectAltName?.split(', ').map((name) => name.replace(/^[^:]*:/, '')) ?? [];
  const { cert, key } = await makeCertificate([...new Set([...earlierHosts, host])]);
  const token = hasToken ? stored.token : randomBytes(32).toString('hex');
  const entries = Object.entries({ 'tls.crt': cert, 'tls.key': key, token });
  const manifest = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: GUARD_NAME, labels: LABELS, resourceVersion: secret?.metadata.resourceVersion ?? MUST_NOT_EXIST },
    data: Object.fromEntries(entries.map(([name, text]) => [name, Buffer.from(text).toString('base64')])),
  };
  await client.apply(path, JSON.stringify(manifest), { fieldManager: FIELD_MANAGER });
  return { cert, key, token };
}
