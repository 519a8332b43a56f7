# Adds flux-crds as an ordinary container. helm-controller does not wait for it, and no release is ever held.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../../config/sidecar-no-gate
