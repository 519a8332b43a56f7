apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - pod-monitor.yaml
  - network-policy.yaml
  - alerts.yaml
