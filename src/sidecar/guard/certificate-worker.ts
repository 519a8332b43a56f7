// Makes a self-signed certificate. The library takes 15 MiB once it is loaded, so it runs in a thread that then ends.
import { isIP } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import { generate } from 'selfsigned';

export interface CertificateRequest {
  readonly hosts: readonly string[];
  readonly notBeforeDate: Date;
  readonly notAfterDate: Date;
}

const DNS_NAME = 2;
const IP_ADDRESS = 7;

const { hosts, ...validity } = workerData as CertificateRequest;
const altNames = hosts.map((host) =>
  isIP(host) ? ({ type: IP_ADDRESS, ip: host } as const) : ({ type: DNS_NAME, value: host } as const),
);
const { cert, private: key } = await generate([{ name: 'commonName', value: 'flux-crds' }], {
  ...validity,
  keyType: 'ec',
  algorithm: 'sha256',
  extensions: [
    { name: 'extKeyUsage', serverAuth: true },
    { name: 'subjectAltName', altNames },
  ],
});
parentPort?.postMessage({ cert, key });
