# Makes Helm keep the templated CRDs of every HelmRelease that has crds.policy, even on uninstall.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - post-renderer.yaml
transformers:
  - append.yaml
