// The objects through which the API server reaches the guard.
import type { V1NetworkPolicy } from '@kubernetes/client-node/dist/gen/models/V1NetworkPolicy.js';
import { FIELD_MANAGER, HELM_FIELD_MANAGER, MARKS_FIELD_MANAGER } from '../../crd/field-owners.ts';
import { KEPT_BY, KEPT_FIELDS } from '../../crd/guard-marks.ts';
import { FLUX_APPLIERS } from '../../crd/value-writers.ts';
import { GUARD_NAME, webhookNameOf, type GuardWebhook, type Stage } from '../../flux/guard.ts';
import type { Credentials } from './credentials.ts';

export const LABELS = { 'app.kubernetes.io/name': 'flux-crds' };
/** Every install puts this label on helm-controller's pod. */
const POD_LABELS = { 'flux-crds/sidecar': 'true' };
const SERVICE_PORT = 9443;

/** The sidecar's dry run sets this annotation to the name of its webhook, and the guard replaces that by the stage. */
export const PROBE_ANNOTATION = 'flux-crds/probe';
/** The API server waits this long for the guard, and then lets the write through. */
const TIMEOUT_SECONDS = 10;

/** Where the guard listens, and whose CRDs it covers. */
export interface Endpoint {
  /** The namespace of the sidecar. */
  readonly namespace: string;
  /** helm-controller watches only that namespace, so the guard covers only the CRDs of its Flux objects. */
  readonly isConfined: boolean;
  readonly port: number;
  /** Set outside a pod, where the webhook has a URL and no Service. */
  readonly host: string | undefined;
}

export const hostOf = ({ host, namespace }: Endpoint): string => host ?? `${GUARD_NAME}.${namespace}.svc`;

const has = (object: string, field: string, key: string): string =>
  `(has(${object}.metadata.${field}) && '${key}' in ${object}.metadata.${field})`;

/**
 * The CEL condition on a request for which the guard has work. An apply that changes no spec never fulfils it. The
 * condition must not walk the schemas, because the API server lets a write through if the evaluation is too costly.
 */
function needsGuard({ namespace, isConfined }: Endpoint): string {
  const namesOwner = (object: string): string =>
    [...FLUX_APPLIERS.values()]
      .map(({ group }) => `${group}/namespace`)
      .map(
        (key) =>
          has(object, 'labels', key) + (isConfined ? ` && ${object}.metadata.labels['${key}'] == '${namespace}'` : ''),
      )
      .join(' || ');
  const isManaged = `${namesOwner('oldObject')} || (object != null && (${namesOwner('object')}))`;
  const isFluxOwn = "oldObject.spec.group.endsWith('.fluxcd.io') || oldObject.spec.group == 'fluxcd.controlplane.io'";
  const isMarked = [KEPT_FIELDS, KEPT_BY].map((key) => has('oldObject', 'annotations', key)).join(' || ');
  const isOurs = `request.options.fieldManager in ['${FIELD_MANAGER}', '${MARKS_FIELD_MANAGER}']`;
  // The sidecar tries templated CRDs under Helm's name. Helm's own dry run needs a patch only once a field has been kept.
  const isHelmsDryRun = `request.dryRun && request.options.fieldManager == '${HELM_FIELD_MANAGER}'`;
  const isSpared = `has(request.options.fieldManager) && (${isOurs} || (${isHelmsDryRun}))`;
  return `(${isManaged}) && !(${isFluxOwn}) && (object == null || ${isMarked} || (!(${isSpared}) && object.spec != oldObject.spec))`;
}

export function webhookOf(endpoint: Endpoint, { cert, token }: Credentials, stage: Stage): GuardWebhook {
  const { namespace, isConfined, host, port } = endpoint;
  const name = webhookNameOf(namespace, isConfined);
  const path = `/${token}/${stage}`;
  const address = host
    ? { url: `https://${host.includes(':') ? `[${host}]` : host}:${port}${path}` }
    : { service: { namespace, name: GUARD_NAME, path, port: SERVICE_PORT } };
  const isProbe = `object != null && ${has('object', 'annotations', PROBE_ANNOTATION)} && object.metadata.annotations['${PROBE_ANNOTATION}'] == '${name}'`;
  return {
    name,
    admissionReviewVersions: ['v1'],
    failurePolicy: 'Ignore',
    sideEffects: 'NoneOnDryRun',
    timeoutSeconds: TIMEOUT_SECONDS,
    rules: [
      {
        apiGroups: ['apiextensions.k8s.io'],
        apiVersions: ['v1'],
        resources: ['customresourcedefinitions'],
        operations: ['UPDATE', 'DELETE'],
      },
    ],
    clientConfig: { ...address, caBundle: Buffer.from(cert).toString('base64') },
    matchConditions: [
      { name: 'flux-crds', expression: stage === 'probe' ? isProbe : `(${isProbe}) || (${needsGuard(endpoint)})` },
    ],
  };
}

const metadata = { name: GUARD_NAME, labels: LABELS };

export const configurationOf = (webhooks: readonly GuardWebhook[]): object => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata,
  webhooks,
});

export const serviceOf = ({ port }: Endpoint): object => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata,
  spec: { selector: POD_LABELS, ports: [{ name: 'https', protocol: 'TCP', port: SERVICE_PORT, targetPort: port }] },
});

/**
 * A policy closes every port of its pods that no policy opens. So ours opens only the guard's port if one of the `others`
 * has closed the pod already, as Flux's own do, and otherwise leaves all ports as open as they were.
 */
export function networkPolicyOf(
  { port }: Endpoint,
  others: readonly V1NetworkPolicy[],
  podLabels: Readonly<Record<string, string>>,
): object {
  const isClosed = others.some(
    ({ metadata, spec }) =>
      metadata?.name !== GUARD_NAME &&
      spec?.policyTypes?.includes('Ingress') &&
      Object.entries(spec.podSelector?.matchLabels ?? {}).every(([key, value]) => podLabels[key] === value),
  );
  const ingress = [isClosed ? { ports: [{ protocol: 'TCP', port }] } : {}];
  const spec = { podSelector: { matchLabels: POD_LABELS }, policyTypes: ['Ingress'], ingress };
  return { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata, spec };
}
