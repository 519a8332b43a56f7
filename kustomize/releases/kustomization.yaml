# Switches helm-controller's own CRD handling off for every HelmRelease that has crds.policy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
transformers:
  - skip-crds.yaml
