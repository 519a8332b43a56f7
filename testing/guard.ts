// What the tests of the guard share.
import { fieldsOf } from './charts.ts';
import { pathOf } from './kube.ts';

export const CONFIGURATION = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/flux-crds';

const webhookNameOf = (namespace) => `${namespace}.namespace.guard.flux-crds.io`;

/** The world's entry in the configuration that all worlds of a cluster share. */
export const webhookOf = async ({ kube, namespace }) =>
  (await kube.get(CONFIGURATION))?.webhooks?.find(({ name }) => name === webhookNameOf(namespace));

/** Takes the entry of a sidecar that has been stopped out of the configuration. */
export const removeWebhook = ({ kube, namespace }) =>
  kube.apply(
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: 'flux-crds' },
    },
    webhookNameOf(namespace),
  );

/** Creates a Kustomization that no controller acts on, and returns the metadata of a CRD that it would have applied. */
export async function ownedByKustomization({ kube, namespace, meta }, name = 'crds') {
  await kube.apply({
    apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
    kind: 'Kustomization',
    metadata: meta(name),
    spec: { interval: '1h', suspend: true, prune: true, sourceRef: { kind: 'GitRepository', name: 'none' } },
  });
  return { labels: { 'kustomize.toolkit.fluxcd.io/name': name, 'kustomize.toolkit.fluxcd.io/namespace': namespace } };
}

export const liveFields = async (world) => fieldsOf(await world.live('Widget'));

/** The spec of the Widget `painted` after a write, which erases what the schema only hides. */
export const paintedAfterWrite = async (world) =>
  (
    await world.kube.patch(pathOf(world.resource('Widget', 'painted')), {
      metadata: { labels: { at: `${Date.now()}` } },
    })
  ).spec;
