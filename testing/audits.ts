// For the tests of `audit` and `status`. Both read a whole cluster, so each test file starts one of its own.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { setUp } from './fixture.ts';
import { CRDS } from './kube.ts';
import { CLI, cli, must, ROOT, until } from './process.ts';

export const AUDIT_ROLES = loadAll(readFileSync(join(ROOT, 'config/rbac/audit.yaml'), 'utf8'));

/** Deletes objects whose controller has stopped, and so cannot remove its finalizer. */
async function deleteAll(kube, path, isOurs = () => true) {
  const names = async () => (await kube.list(path)).filter(isOurs).map(({ metadata }) => metadata.name);
  for (const name of await names()) {
    await kube.raw('DELETE', `${path}/${name}`);
    await kube.raw('PATCH', `${path}/${name}`, { metadata: { finalizers: null } }, 'application/merge-patch+json');
  }
  await until(`${path} to be empty`, async () => (await names()).length === 0);
}

/** A world that leaves no release, Kustomization or CRD for the next test's audit to find. */
export async function auditedWorld(kube, options = {}) {
  const world = await setUp({ sidecar: false, gate: false, ...options }, kube);
  const { stop, namespace } = world;
  world.stop = async () => {
    await stop();
    await deleteAll(kube, `/apis/helm.toolkit.fluxcd.io/v2/namespaces/${namespace}/helmreleases`);
    await deleteAll(kube, `/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/${namespace}/kustomizations`);
    await deleteAll(kube, CRDS, ({ spec }) => !spec.group.endsWith('.fluxcd.io'));
  };
  return world;
}

/** Deploys a release that has no `crds.policy`, and waits until it is ready. */
export async function deployWithFluxAlone(world, name, source, spec = {}) {
  await world.release(name, source, { policy: null, install: { crds: 'Create' }, ...spec });
  await world.ready(name, source.version);
}

const summaryOf = ({ kind, crd }) => (crd ? `${kind} ${crd.split('.')[0]}` : kind);

/**
 * Runs an audit. `found` has each release's findings as "kind plural", and `said` their messages. `others` has the
 * findings that belong to no release in the same form, and `all` has every finding as it is in the JSON.
 */
export async function audit(kubeconfig, ...args) {
  const result = await cli(['audit', `--kubeconfig=${kubeconfig}`, '-o', 'json', ...args]);
  if (result.code === 2) throw new Error(result.stderr);
  const { releases, findings: others } = JSON.parse(result.stdout);
  const each = (read) =>
    Object.fromEntries(releases.map(({ release, findings }) => [release.split('/')[1], read(findings)]));
  return {
    ...result,
    found: each((findings) => findings.map(summaryOf)),
    said: each((findings) => findings.map(({ message }) => message).join('\n')),
    others: others.map(summaryOf),
    all: [...releases.flatMap(({ findings }) => findings), ...others],
  };
}

/** Lists the commands in the text of a report. */
export const commandsIn = (report) => report.match(/(?<=^ {5})(kubectl|flux|flux-crds) .*/gm) ?? [];

/** Runs a printed command in a shell, as the cluster's administrator and in the world's folder. */
export function runAsPrinted({ kube, folder }, command) {
  const fluxCrds = `flux-crds() { '${process.execPath}' '${CLI}' "$@"; }`;
  const env = { KUBECONFIG: kube.kubeconfig, KUBECACHEDIR: join(folder, `cache-${Math.random()}`) };
  return must('bash', ['-c', `${fluxCrds}\n${command}`], { cwd: folder, env });
}
