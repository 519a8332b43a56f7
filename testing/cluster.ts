import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { kubeClient } from './kube.ts';
import { freePort } from './ports.ts';
import { must, RARE_GO_GC, scratch, start, until } from './process.ts';

export function kubeconfigText(server, ca, user) {
  const trust = ca ? { 'certificate-authority-data': ca.toString('base64') } : { 'insecure-skip-tls-verify': true };
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'test', cluster: { server, ...trust } }],
    users: [{ name: 'test', user }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  });
}

export const fluxManifests = () => must('flux', ['install', '--export']);

/** A schema that takes any object. */
export const ANY_SHAPE = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };

/** `loosened` CRDs take any field of any shape, and so stand for those of every later Flux. */
export async function installFluxCrds(kube, { loosened = false } = {}) {
  const crds = loadAll(await fluxManifests()).filter((object) => object?.kind === 'CustomResourceDefinition');
  if (loosened) for (const version of crds.flatMap(({ spec }) => spec.versions)) version.schema = ANY_SHAPE;
  await Promise.all(crds.map((crd) => kube.apply(crd)));
  for (const { metadata } of crds) await kube.established(metadata.name);
}

/** Starts etcd and kube-apiserver on loopback. */
export async function startCluster({ flux = true, loosened = false, serviceRange = '10.96.0.0/24' } = {}) {
  const folder = scratch();
  const file = (name, content) => (writeFileSync(join(folder, name), content), join(folder, name));
  const [etcdUrl, peerUrl, port] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
    await freePort(),
  ];
  const token = randomUUID();
  const key = file(
    'sa.key',
    generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }),
  );
  const etcd = start(
    'etcd',
    [
      `--data-dir=${join(folder, 'etcd')}`,
      `--listen-client-urls=${etcdUrl}`,
      `--advertise-client-urls=${etcdUrl}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      '--unsafe-no-fsync',
    ],
    { env: { ...RARE_GO_GC, ETCD_UNSUPPORTED_ARCH: process.arch } },
  );
  const args = [
    `--etcd-servers=${etcdUrl}`,
    `--cert-dir=${folder}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--token-auth-file=${file('tokens.csv', `${token},admin,admin,system:masters\n`)}`,
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    `--service-cluster-ip-range=${serviceRange}`,
    '--disable-admission-plugins=ServiceAccount',
  ];

  let server, kube;
  async function startServer() {
    server = start('kube-apiserver', args, { env: RARE_GO_GC });
    await until('kube-apiserver', async () => {
      const ca = readFileSync(join(folder, 'apiserver.crt'));
      kube = kubeClient(file('kubeconfig', kubeconfigText(`https://127.0.0.1:${port}`, ca, { token })));
      return (await kube.raw('GET', '/readyz')).status === 200;
    }).catch((error) =>
      Promise.reject(
        new Error(`${etcd.output.stderr.slice(-1000)}\n${server.output.stderr.slice(-2000)}`, { cause: error }),
      ),
    );
  }
  await startServer();
  if (flux) await installFluxCrds(kube, { loosened });

  return {
    kube,
    etcdUrl,
    startServer,
    killServer: () => server.stop(),
    stop: async () => {
      await Promise.all([server.stop(), etcd.stop()]);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
