# For the service account of an annotated release. It also needs list on the release's own custom resources.
# Whoever may write CRDs may change any of them, so bind this to trusted tenants only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux-crds-tenant
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, patch]
