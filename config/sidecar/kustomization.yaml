# Adds flux-crds to helm-controller's pod, and sends every chart download through its gate.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=helm-controller
  - path: gate.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=helm-controller
