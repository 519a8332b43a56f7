# Roles for you to bind. sidecar.yaml is not among them: it binds itself, and few clusters need it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - tenant.yaml
  - plan.yaml
  - audit.yaml
