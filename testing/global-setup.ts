import { startCluster } from './cluster.ts';

/** One cluster for all test files. Each test has a namespace and an API group of its own. */
export default async function setup(project) {
  if (process.env.E2E_KIND_KUBECONFIG)
    return project.provide('cluster', { kubeconfig: process.env.E2E_KIND_KUBECONFIG });
  const { kube, etcdUrl, stop } = await startCluster();
  project.provide('cluster', { kubeconfig: kube.kubeconfig, etcdUrl });
  return stop;
}
