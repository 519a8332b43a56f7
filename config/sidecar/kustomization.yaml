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
