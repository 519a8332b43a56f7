# Makes Helm keep the templated CRDs of every HelmRelease that has crds.policy, even on uninstall.
# Makes kustomize-controller keep the CRDs that this kustomization builds, even when it prunes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - post-renderer.yaml
transformers:
  - append.yaml
  - disable-pruning.yaml
