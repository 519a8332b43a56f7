# Adds flux-crds to helm-controller's pod, and sends every chart download through its gate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../../config/sidecar
