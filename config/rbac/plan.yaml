# For `flux-crds plan CHART --skip-dry-run`. Add list on the custom resources to be checked.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux-crds-plan
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list]
  # helm-controller's version and flags decide whether Flux overwrites the CRDs in crds/.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [helm-controller]
    verbs: [get]
  # These two show whether the guard works.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [flux-crds]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # To find who owns a CRD, and who still uses an API version that the chart drops.
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list]
