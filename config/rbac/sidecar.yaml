# What the sidecar needs beyond Flux's own crd-controller role, where helm-controller is not cluster-admin.
# The CRDs of a chart are written with each release's service account: see tenant.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux-crds-sidecar
rules:
  # To notice that a CRD was edited or deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # The other rules are the guard's, which stays off without them. They amount to great power, as any webhook on CRDs does.
  - apiGroups: ['*']
    resources: ['*']
    verbs: [get, list, watch]
  # For dry runs, and to tell Flux not to prune a CRD that the guard has kept.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [patch, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [flux-crds]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flux-crds-sidecar
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: flux-crds-sidecar
subjects:
  - kind: ServiceAccount
    name: helm-controller
    namespace: flux-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flux-crds-sidecar
  namespace: flux-system
rules:
  # To read helm-controller's flags.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get]
  # For the guard's certificate, and the way to it.
  - apiGroups: ['', networking.k8s.io]
    resources: [secrets, services, networkpolicies]
    resourceNames: [flux-crds]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flux-crds-sidecar
  namespace: flux-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: flux-crds-sidecar
subjects:
  - kind: ServiceAccount
    name: helm-controller
    namespace: flux-system
