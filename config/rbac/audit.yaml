# For `flux-crds audit` and `flux-crds status`, without access to Secrets. RBAC has no way to name all custom resources
# without Secrets, so an audit prints the commands that grant list on the others that your cluster has.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux-crds-audit
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts, ocirepositories, externalartifacts]
    verbs: [get]
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [get]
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
  # Kustomizations and Flux Operator's objects ship CRDs. Flux's other objects are checked like any custom resource.
  - apiGroups:
      - kustomize.toolkit.fluxcd.io
      - source.toolkit.fluxcd.io
      - notification.toolkit.fluxcd.io
      - image.toolkit.fluxcd.io
      - source.extensions.fluxcd.io
      - fluxcd.controlplane.io
    resources: ['*']
    verbs: [list]
---
# For the charts, from outside the cluster. It opens every port of every pod, so bind it in Flux's namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux-crds-port-forward
rules:
  - apiGroups: ['']
    resources: [services]
    verbs: [get]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list]
  - apiGroups: ['']
    resources: [pods/portforward]
    verbs: [get, create]
