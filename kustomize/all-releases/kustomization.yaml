# As ../releases, after giving crds.policy: CreateReplace to every HelmRelease that has no policy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - policy
  - ../releases
