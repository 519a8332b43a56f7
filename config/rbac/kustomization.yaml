# The sidecar itself needs no role: it shares helm-controller's service account. These are for you to bind.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - tenant.yaml
  - plan.yaml
