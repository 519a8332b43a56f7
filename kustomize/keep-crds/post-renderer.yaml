# A replacement can take a map only from a resource. This one never reaches the output.
apiVersion: flux-crds.local/v1
kind: PostRenderer
metadata:
  name: keep-crds
spec:
  kustomize:
    patches:
      # A strategic merge, because a JSON patch fails on a CRD without annotations. The target overrides the name.
      # Any edit of the target or the patch costs every release a Helm upgrade.
      - target:
          group: apiextensions.k8s.io
          kind: CustomResourceDefinition
        patch: |
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata:
            name: any
            annotations:
              helm.sh/resource-policy: keep
