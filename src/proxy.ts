// Makes the agent for every HTTP(S) request, to a cluster or for a download. Node's agent does the proxying. This file
// gives it the proxy variables as Go reads them (golang.org/x/net/http/httpproxy), since Flux, Helm and kubectl do so.
import http from 'node:http';
import https from 'node:https';
import { BlockList, isIP } from 'node:net';

export const isLoopback = (hostname: string): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);

const variable = (name: string): string => (process.env[name] || (process.env[name.toLowerCase()] ?? '')).trim();

/** Whether the host is an IP address within a CIDR range, such as 10.0.0.0/8. Node itself reads no such ranges. */
function isInRange(hostname: string, range: string): boolean {
  const address = hostname.replace(/^\[|\]$/g, '');
  const [, network = '', prefix] = /^(.+)\/(\d+)$/.exec(range) ?? [];
  const family = isIP(address);
  if (family === 0 || family !== isIP(network) || Number(prefix) > (family === 4 ? 32 : 128)) return false;
  const type = family === 4 ? 'ipv4' : 'ipv6';
  const addresses = new BlockList();
  addresses.addSubnet(network, Number(prefix), type);
  return addresses.check(address, type);
}

/** In Go a proxy needs no scheme, a domain in NO_PROXY includes its subdomains, and loopback is never proxied. */
function proxyEnvFor({ protocol, hostname }: URL): http.ProxyEnv | undefined {
  const address = variable(protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const proxy = address.includes('://') ? address : `http://${address}`;
  const exempt = variable('NO_PROXY').split(/\s*,\s*/);
  if (!URL.canParse(proxy) || isLoopback(hostname) || exempt.some((entry) => isInRange(hostname, entry)))
    return undefined;
  const NO_PROXY = exempt.flatMap((entry) => (entry ? [entry, `.${entry}`] : [])).join();
  return { HTTP_PROXY: proxy, HTTPS_PROXY: proxy, NO_PROXY };
}

export interface AgentOptions extends https.AgentOptions {
  /** This proxy replaces the environment's, as a kubeconfig's `proxy-url` does. The empty string means no proxy. */
  readonly proxy?: string;
}

/** Returns an agent for the URL's host. It keeps connections alive, unless the options say otherwise. */
export function agentFor(url: URL, { proxy, ...options }: AgentOptions = {}): http.Agent {
  const proxyEnv = proxy === undefined ? proxyEnvFor(url) : { HTTP_PROXY: proxy, HTTPS_PROXY: proxy };
  const { Agent } = url.protocol === 'https:' ? https : http;
  return new Agent({ keepAlive: true, maxFreeSockets: 16, proxyEnv, ...options });
}
