# For `flux-crds audit` without access to Secrets. Add list on the custom resources whose CRDs are templated.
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
