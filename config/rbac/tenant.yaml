# For the service account of an annotated release. It also needs list on the release's own custom resources,
# and with crds.migrate also get, update and patch.
# To adopt the CRD of a deleted Kustomization, or to be told the names of those in other namespaces, it needs get on them.
# To adopt the CRD of a Helm release that is gone, it needs list on the Secrets and ConfigMaps in that release's namespace.
# Whoever may write CRDs may change any of them, so bind this to trusted tenants only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flux-crds-tenant
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, patch]
  # To take an old API version out of status.storedVersions.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [update, patch]
