# Switches helm-controller's own CRD handling off for every HelmRelease that has crds.policy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      annotationSelector: crds.policy
    patch: |
      apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata:
        name: any
      spec:
        install:
          crds: Skip
        upgrade:
          crds: Skip
