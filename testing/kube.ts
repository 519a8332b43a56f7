import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { load } from 'js-yaml';
import { must, until } from './process.ts';

const PLURALS = {
  NetworkPolicy: 'networkpolicies',
  Prometheus: 'prometheuses',
  GitRepository: 'gitrepositories',
  OCIRepository: 'ocirepositories',
  HelmRepository: 'helmrepositories',
};

export function pathOf({ apiVersion, kind, metadata: { namespace = '', name = '' } }) {
  const group = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  return `${group}${namespace && `/namespaces/${namespace}`}/${PLURALS[kind] ?? `${kind.toLowerCase()}s`}${name && `/${name}`}`;
}

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/** The tests' own client, so that the product's is not its own witness. */
export function kubeClient(kubeconfig) {
  const { clusters, users } = load(readFileSync(kubeconfig, 'utf8'));
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const pem = (data) => data && Buffer.from(data, 'base64');
  const tls = {
    ca: pem(cluster['certificate-authority-data']),
    cert: pem(user['client-certificate-data']),
    key: pem(user['client-key-data']),
  };
  const agent = new Agent({ ...tls, keepAlive: true, maxSockets: 32 });
  const identity = { 'User-Agent': 'test', ...(user.token && { Authorization: `Bearer ${user.token}` }) };

  async function raw(method, path, body?, type = 'application/json') {
    const headers = { ...identity, 'Content-Type': type };
    const response = await new Promise((resolve, reject) => {
      request(cluster.server + path, { method, headers, agent }, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
    return { status: response.statusCode, text: await text(response) };
  }

  async function call(method, path, body?, type?) {
    const response = await raw(method, path, body, type);
    if (response.status >= 300) throw new Error(`${method} ${path}: ${response.status} ${response.text.slice(0, 600)}`);
    return JSON.parse(response.text);
  }

  const kube = {
    kubeconfig,
    server: cluster.server,
    ca: tls.ca,
    /** The options of an HTTPS request that is made without this client. */
    credentials: { ...tls, headers: identity },
    raw,
    call,
    get: async (path) => {
      const response = await raw('GET', path);
      if (response.status !== 200 && response.status !== 404)
        throw new Error(`GET ${path}: ${response.status} ${response.text}`);
      return response.status === 200 ? JSON.parse(response.text) : undefined;
    },
    list: async (path) => (await call('GET', path)).items,
    create: (object, query = '') =>
      call('POST', pathOf({ ...object, metadata: { namespace: object.metadata.namespace } }) + query, object),
    apply: (object, manager = 'test') =>
      call('PATCH', `${pathOf(object)}?fieldManager=${manager}&force=true`, object, 'application/apply-patch+yaml'),
    patch: (path, patch) => call('PATCH', path, patch, 'application/merge-patch+json'),
    delete: (path) => call('DELETE', path),
    crd: (name) => kube.get(`${CRDS}/${name}`),
    established: (name) =>
      until(`CRD ${name}`, async () =>
        (await kube.crd(name))?.status.conditions?.some(
          ({ type, status }) => type === 'Established' && status === 'True',
        ),
      ),
    kubectl: (args, input?) =>
      must('kubectl', args, { input, env: { KUBECONFIG: kubeconfig, KUBECACHEDIR: `${kubeconfig}.cache` } }),
  };
  return kube;
}
