import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'js-yaml';
import { startTap } from './agreement/tap.ts';
import { archiveOf, crd, writeFolder } from './charts.ts';
import { kubeconfigText } from './cluster.ts';
import { CRDS, pathOf } from './kube.ts';
import { freePort } from './ports.ts';
import { cli, scratch, until } from './process.ts';
import { startProxy } from './proxy.ts';
import { FLUX_BIN_DIR, startRealFlux } from './real-flux.ts';
import { CHART_LAYER, pushChart } from './registry.ts';
import { digestOf, startFileServer } from './servers.ts';
import { settle } from './settle.ts';
import { askGate, startSidecar } from './sidecar.ts';
import { condition, setArtifact, startStandIn } from './stand-in.ts';
import { watchObjects } from './watch.ts';

/** On kind, Flux and the sidecar already run in the cluster, and reach our charts at this address. */
const KIND_HOST = process.env.E2E_KIND_HOST;
const SOURCE = 'source.toolkit.fluxcd.io/v1';
const RBAC = 'rbac.authorization.k8s.io';

/**
 * A namespace and an API group for one scenario, with a sidecar confined to them. With `flux`, helm-controller or its
 * stand-in acts on the releases. Without it the scenario writes the sources' status, and asks the gate itself.
 * `inherited` is a sidecar that runs already, with its `gatePort` and the empty `namespace` that it watches. In a
 * `tapped` world, the commands are asked whatever the gate is.
 */
export async function createWorld(
  kube,
  {
    flux = false,
    gate = flux,
    proxied = false,
    sidecar = true,
    guard = true,
    args = [],
    env = {},
    name = '',
    inherited = undefined,
    tapped = Boolean(process.env.E2E_AGREEMENT),
  } = {},
) {
  const id = name || `t${randomBytes(4).toString('hex')}`;
  const namespace = inherited?.namespace ?? id;
  const group = `${id}.example.com`;
  const folder = scratch();
  const resources = [{ stop: () => rmSync(folder, { recursive: true, force: true }) }];
  const owned = (resource) => (resources.push(resource), resource);
  const files = owned(await startFileServer(KIND_HOST));
  const proxy = proxied ? owned(await startProxy(kube)) : undefined;
  const gatePort = inherited?.gatePort ?? (gate ? await freePort() : undefined);
  const meta = (objectName, more = {}) => ({ namespace, name: objectName, ...more });
  const releaseOf = (releaseName) => ({
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    metadata: meta(releaseName),
  });
  const repository = {
    apiVersion: SOURCE,
    kind: 'HelmRepository',
    metadata: meta('charts'),
    spec: { url: files.url, interval: '1h' },
  };
  const urls = new Map();
  const eventsPath = `/api/v1/namespaces/${namespace}/events?fieldSelector=source=flux-crds`;
  const watches = new Map();
  /** The world's one watch on a collection, which starts when it is first needed. */
  function watch(path) {
    if (!watches.has(path)) watches.set(path, owned(watchObjects(kube, path)));
    return watches.get(path);
  }
  await kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });

  const world = {
    kube,
    namespace,
    group,
    folder,
    files,
    proxy,
    gatePort,
    sidecar: undefined,
    flux: undefined,
    tap: undefined,
    own: owned,
    meta,

    /** Writes a kubeconfig that goes through the proxy, if there is one. */
    kubeconfig(
      user = load(readFileSync(kube.kubeconfig, 'utf8')).users[0].user,
      path = join(folder, `kubeconfig-${Math.random()}`),
    ) {
      writeFileSync(path, kubeconfigText(proxy?.url ?? kube.server, proxy ? undefined : kube.ca, user));
      return path;
    },

    async startSidecar(options = {}) {
      const all = ['--watch-all-namespaces=false', '--storage-wait-ms=0', ...args, ...(options.args ?? [])];
      const variables = { RUNTIME_NAMESPACE: namespace, ...env, ...options.env };
      // In a pod the guard would register a Service, to which no test cluster routes.
      const hasGuard = options.guard ?? (guard && !variables.POD_NAME);
      const started = await startSidecar({
        // The sidecar reads this file again from time to time, and may outlive the world's folder.
        kubeconfig: proxy ? world.kubeconfig() : kube.kubeconfig,
        gatePort,
        ...options,
        args: all,
        guard: hasGuard,
        env: variables,
      });
      world.sidecar = owned(started);
      await started.ready();
      if (hasGuard) await started.guardStarted();
      return started;
    },

    /** `standIn` is for a test of what only a later helm-controller than that of FLUX_BIN_DIR does. */
    async startFlux({ standIn = !FLUX_BIN_DIR, ...options } = {}) {
      world.flux = owned(
        await (standIn ? startStandIn : startRealFlux)({
          kube,
          namespace,
          files,
          gatePort: world.tap?.port ?? gatePort,
          folder,
          watch,
          ...options,
        }),
      );
    },

    async publish(...charts) {
      for (const chart of charts) await files.publish(chart);
      const requestedAt = `${Date.now()}`;
      await kube.apply({
        ...repository,
        metadata: meta('charts', { annotations: { 'reconcile.fluxcd.io/requestedAt': requestedAt } }),
      });
      if (FLUX_BIN_DIR || KIND_HOST)
        await until(
          'the index',
          async () => (await kube.get(pathOf(repository))).status?.lastHandledReconcileAt === requestedAt,
        );
    },

    /** Makes a source with this chart, and returns a `chartRef` to it. Without `flux` it is ready at once. */
    async source(
      sourceName,
      chart,
      { kind = flux ? 'HelmChart' : 'OCIRepository', namespace: where = namespace, ...artifact } = {},
    ) {
      if (flux && kind === 'OCIRepository') {
        const spec = {
          ...(await pushChart(files, sourceName, chart)),
          layerSelector: { mediaType: CHART_LAYER, operation: 'copy' },
          insecure: true,
          interval: '1h',
        };
        // A tag that has moved leaves the spec as it was.
        const annotations = { 'reconcile.fluxcd.io/requestedAt': `${Date.now()}` };
        await kube.apply({ apiVersion: SOURCE, kind, metadata: meta(sourceName, { annotations }), spec });
        return { kind, name: sourceName };
      }
      if (flux) {
        await world.publish(chart);
        const spec = {
          chart: chart.name,
          version: chart.version,
          sourceRef: { kind: 'HelmRepository', name: 'charts' },
          interval: '1h',
        };
        await kube.apply({ apiVersion: SOURCE, kind: 'HelmChart', metadata: meta(sourceName), spec });
        return { kind: 'HelmChart', name: sourceName };
      }
      const archive = await archiveOf(chart);
      const digest = digestOf(archive);
      const spec = {
        OCIRepository: { url: 'oci://charts.example.com/chart', interval: '1h' },
        HelmChart: {
          chart: chart.name,
          version: chart.version,
          sourceRef: { kind: 'HelmRepository', name: 'charts' },
          interval: '1h',
        },
        ExternalArtifact: {},
      }[kind];
      const url = files.put(artifact.path ?? `/${kind.toLowerCase()}/${where}/${sourceName}/${digest}.tar.gz`, archive);
      const source = await kube.apply({
        apiVersion: SOURCE,
        kind,
        metadata: { namespace: where, name: sourceName },
        spec,
      });
      await setArtifact(kube, source, {
        url,
        digest,
        revision: kind === 'HelmChart' ? chart.version : `${chart.version}@${digest}`,
        ...artifact,
      });
      urls.set(sourceName, url);
      return { kind, name: sourceName, ...(where !== namespace && { namespace: where }) };
    },

    /** Creates or changes a HelmRelease. `chart` is a chart or a `chartRef`. A policy of null leaves it unannotated. */
    async release(
      releaseName,
      chart,
      { policy = 'CreateReplace', annotations = {}, labels, install, upgrade, ...spec } = {},
    ) {
      let source;
      if (chart.kind) source = { chartRef: chart };
      else if (!flux) source = { chartRef: await world.source(releaseName, chart) };
      else {
        if (!files.chart(chart.name, chart.version)) await world.publish(chart);
        source = {
          chart: {
            spec: { chart: chart.name, version: chart.version, sourceRef: { kind: 'HelmRepository', name: 'charts' } },
          },
        };
      }
      return kube.apply({
        ...releaseOf(releaseName),
        metadata: meta(releaseName, {
          labels,
          annotations: { ...(policy !== null && { 'crds.policy': policy }), ...annotations },
        }),
        spec: {
          interval: '1h',
          install: { crds: 'Skip', ...install },
          upgrade: { crds: 'Skip', ...upgrade },
          ...source,
          ...spec,
        },
      });
    },

    releasePath: (releaseName) => pathOf(releaseOf(releaseName)),
    getRelease: (releaseName) => kube.get(world.releasePath(releaseName)),
    annotate: (releaseName, annotations) => kube.patch(world.releasePath(releaseName), { metadata: { annotations } }),
    requestedAt: async (releaseName) =>
      (await world.getRelease(releaseName)).metadata.annotations?.['reconcile.fluxcd.io/requestedAt'],

    /** Like `until`, for a check that reads only HelmReleases of this world. */
    untilRelease: (what, check) => until(what, check, { watch: watch(world.releasePath('')) }),

    /** Asks helm-controller for a reconcile, as its interval would, and waits for the end of it. */
    async reconcile(releaseName) {
      const requestedAt = `${Date.now()}`;
      await world.annotate(releaseName, { 'reconcile.fluxcd.io/requestedAt': requestedAt });
      await world.untilRelease('the reconcile', async () => {
        const { metadata, status } = await world.getRelease(releaseName);
        return status.lastHandledReconcileAt === metadata.annotations['reconcile.fluxcd.io/requestedAt'];
      });
    },

    ready: (releaseName, version?) =>
      world.untilRelease(`${releaseName} to be ready${version ? ` at ${version}` : ''}`, async () => {
        const { metadata, status } = await world.getRelease(releaseName);
        const ready = status.conditions.find(({ type }) => type === 'Ready');
        if (ready.status !== 'True') throw new Error(ready.message);
        // The version of a chart from an OCIRepository ends in its digest.
        const { chartVersion, ociDigest } = status.history?.[0] ?? {};
        const versions = [chartVersion, ociDigest && chartVersion.split('+')[0]];
        return status.observedGeneration === metadata.generation && (!version || versions.includes(version));
      }),

    /** Waits for Ready to be false with this in its reason or message. */
    notReady: (releaseName, pattern) =>
      world.untilRelease(`${releaseName} to fail with ${pattern}`, async () => {
        const { status, reason, message } = (await world.getRelease(releaseName)).status.conditions.find(
          ({ type }) => type === 'Ready',
        );
        if (status !== 'False' || !pattern.test(`${reason} ${message}`)) throw new Error(`${reason} ${message}`);
        return true;
      }),

    async events(releaseName, reason?) {
      const all = await kube.list(eventsPath);
      return all.filter(
        (event) => (!releaseName || event.involvedObject.name === releaseName) && (!reason || event.reason === reason),
      );
    },

    /** Waits for an event, and returns its message. */
    event: (releaseName, reason, pattern = /./) =>
      until(
        `${reason} ${pattern} on ${releaseName}`,
        async () => (await world.events(releaseName, reason)).findLast(({ message }) => pattern.test(message))?.message,
        { watch: watch(eventsPath) },
      ),

    state: (releaseName, state, options?) =>
      until(
        `${releaseName} to be ${state}`,
        async () => (await world.sidecar.metrics()).includes(`name="${releaseName}",state="${state}"} 1`),
        options,
      ),

    /** Without `flux`: gives the release the status of one that Helm has deployed at this version. */
    async succeed(releaseName, chartName, chartVersion) {
      const { generation } = (await world.getRelease(releaseName)).metadata;
      const [now, digest] = [new Date().toISOString(), digestOf('')];
      const snapshot = { ...meta(releaseName), chartName, chartVersion, version: 1, status: 'deployed', digest };
      const status = {
        observedGeneration: generation,
        lastAttemptedGeneration: generation,
        lastAttemptedRevision: chartVersion,
        lastAttemptedConfigDigest: digest,
        history: [{ ...snapshot, configDigest: digest, firstDeployed: now, lastDeployed: now }],
        conditions: [condition('True', 'Succeeded')],
      };
      await kube.patch(`${world.releasePath(releaseName)}/status`, { status });
    },

    settle: () => settle(world),

    ask: (sourceName) => askGate(world.tap?.port ?? gatePort, urls.get(sourceName) ?? sourceName),
    urlOf: (sourceName) => urls.get(sourceName),

    crd: (kind, fields?, more?) => crd(kind, group, fields, more),
    crdName: (kind) => `${kind.toLowerCase()}s.${group}`,
    crdPath: (kind) => `${CRDS}/${world.crdName(kind)}`,
    live: (kind) => kube.crd(world.crdName(kind)),
    resource: (kind, objectName, spec, version = 'v1') => ({
      apiVersion: `${group}/${version}`,
      kind,
      metadata: meta(objectName),
      spec,
    }),
    /** An apply is not held back, as a create is, while the CRD is less than two seconds old. */
    store: (kind, objectName, spec, version?) =>
      until(`${kind} to be stored`, () => kube.apply(world.resource(kind, objectName, spec, version))),
    stored: (kind, objectName, version?) => kube.get(pathOf(world.resource(kind, objectName, {}, version))),
    configMap: (objectName, data) =>
      kube.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: meta(objectName), data }),
    secret: (objectName, data) => {
      const encoded = Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
      return kube.apply({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: meta(objectName),
        data: Object.fromEntries(encoded),
      });
    },

    /** Gives a service account of this namespace exactly these rules, cluster-wide. */
    async grant(account, rules, cluster = kube) {
      const metadata = { name: `${namespace}-${account}` };
      await kube.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: meta(account) });
      await cluster.apply({ apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata, rules });
      const binding = {
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', ...metadata },
        subjects: [{ kind: 'ServiceAccount', ...meta(account) }],
      };
      await cluster.apply({ apiVersion: `${RBAC}/v1`, kind: 'ClusterRoleBinding', metadata, ...binding });
    },

    token: async (account) =>
      (await kube.call('POST', `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`, { spec: {} })).status
        .token,

    folderOf: (chart) => writeFolder(join(folder, `${chart.name}-${chart.version}`), chart.files),
    plan: (...planArgs) => cli(['plan', `--kubeconfig=${kube.kubeconfig}`, ...planArgs]),

    async stop({ except = undefined } = {}) {
      await world.tap?.finish();
      for (const resource of resources.splice(0).reverse()) if (resource !== except) await resource.stop();
    },
  };

  if (tapped && gate) world.tap = owned(await startTap(world));
  if (inherited) world.sidecar = owned(inherited.sidecar);
  else if (sidecar && !KIND_HOST) await world.startSidecar();
  if (flux && flux !== 'later' && !KIND_HOST) await world.startFlux();
  return world;
}

export const rule = (apiGroup, resources, verbs) => ({ apiGroups: [apiGroup], resources, verbs });
export const crdRule = (...verbs) => rule('apiextensions.k8s.io', ['customresourcedefinitions'], verbs);
export const EVERYTHING = rule('*', ['*'], ['*']);
