// The kinds that a Kubernetes API server serves by default. In a cluster a template can ask `.Capabilities` for one, as
// in `batch/v1/CronJob`, but `helm template` knows only the API versions. The table is exact from Kubernetes 1.22 on.

/** `since` is the first minor version of Kubernetes that serves the kinds, and `removedIn` the first that does not. */
type Row = readonly [apiVersion: string, kinds: string, since?: number, removedIn?: number];

const FLOW_CONTROL = 'FlowSchema PriorityLevelConfiguration';

// The versions are those of zz_generated.prerelease-lifecycle.go in each package of k8s.io/api.
const ROWS: readonly Row[] = [
  ['v1', 'Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume'],
  ['v1', 'PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount'],
  ['admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration ValidatingWebhookConfiguration'],
  ['admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding', 30],
  ['admissionregistration.k8s.io/v1', 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding', 36],
  ['apiextensions.k8s.io/v1', 'CustomResourceDefinition'],
  ['apiregistration.k8s.io/v1', 'APIService'],
  ['apps/v1', 'ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet'],
  ['authentication.k8s.io/v1', 'TokenReview'],
  ['authentication.k8s.io/v1', 'SelfSubjectReview', 28],
  ['authorization.k8s.io/v1', 'LocalSubjectAccessReview SubjectAccessReview'],
  ['authorization.k8s.io/v1', 'SelfSubjectAccessReview SelfSubjectRulesReview'],
  ['autoscaling/v1', 'HorizontalPodAutoscaler'],
  ['autoscaling/v2', 'HorizontalPodAutoscaler', 23],
  ['autoscaling/v2beta1', 'HorizontalPodAutoscaler', 8, 25],
  ['autoscaling/v2beta2', 'HorizontalPodAutoscaler', 12, 26],
  ['batch/v1', 'Job'],
  ['batch/v1', 'CronJob', 21],
  ['batch/v1beta1', 'CronJob', 8, 25],
  ['certificates.k8s.io/v1', 'CertificateSigningRequest'],
  ['coordination.k8s.io/v1', 'Lease'],
  ['discovery.k8s.io/v1', 'EndpointSlice', 21],
  ['discovery.k8s.io/v1beta1', 'EndpointSlice', 16, 25],
  ['events.k8s.io/v1', 'Event'],
  ['events.k8s.io/v1beta1', 'Event', 8, 25],
  ['flowcontrol.apiserver.k8s.io/v1', FLOW_CONTROL, 29],
  ['flowcontrol.apiserver.k8s.io/v1beta1', FLOW_CONTROL, 20, 26],
  ['flowcontrol.apiserver.k8s.io/v1beta2', FLOW_CONTROL, 23, 29],
  ['flowcontrol.apiserver.k8s.io/v1beta3', FLOW_CONTROL, 26, 32],
  ['networking.k8s.io/v1', 'Ingress IngressClass NetworkPolicy'],
  ['networking.k8s.io/v1', 'IPAddress ServiceCIDR', 33],
  ['node.k8s.io/v1', 'RuntimeClass', 20],
  ['node.k8s.io/v1beta1', 'RuntimeClass', 13, 25],
  ['policy/v1', 'PodDisruptionBudget', 21],
  ['policy/v1beta1', 'PodDisruptionBudget PodSecurityPolicy', 10, 25],
  ['rbac.authorization.k8s.io/v1', 'ClusterRole ClusterRoleBinding Role RoleBinding'],
  ['resource.k8s.io/v1', 'DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice', 34],
  ['scheduling.k8s.io/v1', 'PriorityClass'],
  ['storage.k8s.io/v1', 'CSIDriver CSINode StorageClass VolumeAttachment'],
  ['storage.k8s.io/v1', 'CSIStorageCapacity', 24],
  ['storage.k8s.io/v1', 'VolumeAttributesClass', 34],
  ['storage.k8s.io/v1beta1', 'CSIStorageCapacity', 21, 27],
];

/** Without a version, the kinds are those of the newest Kubernetes that the table knows. */
export function builtInApis(kubeVersion = ''): { apiVersion: string; kind: string }[] {
  const minor = Number(/^v?1\.(\d+)/.exec(kubeVersion)?.[1] ?? Number.MAX_SAFE_INTEGER);
  return ROWS.filter(([, , since = 0, removedIn = Infinity]) => since <= minor && minor < removedIn).flatMap(
    ([apiVersion, kinds]) => kinds.split(' ').map((kind) => ({ apiVersion, kind })),
  );
}
