# Adds flux-crds as an ordinary container. helm-controller does not wait for it, and no release is ever held.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: container.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/component=helm-controller
