import dns from 'node:dns';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { kubeconfigText } from '../testing/cluster.ts';
import { scratch } from '../testing/process.ts';
import { serve } from '../testing/servers.ts';
import { KubeClient } from './kube/client.ts';
import { connect } from './kube/connection.ts';
import { agentFor } from './proxy.ts';
import { download } from './repo/pull/download.ts';

afterEach(() => (vi.unstubAllEnvs(), vi.restoreAllMocks()));

/** Sets these proxy variables and no others. In their values, ADDRESS stands for the proxy's host and port. */
function setVariables(env, address) {
  for (const name of ['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((upper) => [upper, upper.toLowerCase()]))
    vi.stubEnv(name, env[name]?.replace('ADDRESS', address));
}

async function answering(word) {
  const server = await serve((_request, response) => response.end(JSON.stringify(word)));
  onTestFinished(server.stop);
  return new URL(server.url);
}

test.for([
  [{ HTTP_PROXY: 'http://ADDRESS' }, 'proxied'],
  [{ HTTP_PROXY: 'ADDRESS' }, 'proxied'],
  [{ http_proxy: ' ADDRESS\n' }, 'proxied'],
  [{ HTTPS_PROXY: 'ADDRESS' }, 'direct'],
  [{ HTTP_PROXY: 'http://[' }, 'direct'],
  [{ HTTP_PROXY: 'ADDRESS', NO_PROXY: 'corp.invalid' }, 'direct'],
  [{ HTTP_PROXY: 'ADDRESS', no_proxy: 'other.invalid, .CORP.invalid' }, 'direct'],
  [{ HTTP_PROXY: 'ADDRESS', NO_PROXY: 'orp.invalid,' }, 'proxied'],
  [{ HTTP_PROXY: 'ADDRESS', NO_PROXY: '*' }, 'direct'],
])('with %j, both the cluster and a download at api.corp.invalid are %s', async ([env, route]) => {
  const url = `http://api.corp.invalid:${(await answering('direct')).port}`;
  setVariables(env, (await answering('proxied')).host);
  // Every name leads to loopback.
  vi.spyOn(dns, 'lookup').mockImplementation((_name, _options, done) =>
    done(null, [{ address: '127.0.0.1', family: 4 }]),
  );
  const folder = scratch();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const kubeconfig = join(folder, 'kubeconfig');
  writeFileSync(kubeconfig, kubeconfigText(url, undefined, {}));

  expect(await new KubeClient(connect({ kubeconfig })).request('/version')).toBe(route);
  expect(JSON.parse(await download(url, { maxBytes: 100 }))).toBe(route);
});

test.for([
  ['192.0.2.1', '192.0.2.0/24', false],
  ['192.0.2.1', '198.51.100.0/24, 192.0.2.0/99, 2001:db8::/32', true],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['127.0.0.1', '', false],
])('whether the agent for %s under NO_PROXY=%s has a proxy', ([host, NO_PROXY, hasProxy]) => {
  setVariables({ HTTPS_PROXY: 'ADDRESS', NO_PROXY }, '127.0.0.1:1');
  expect(agentFor(new URL(`https://${host}`)).options.proxyEnv !== undefined).toBe(hasProxy);
});
