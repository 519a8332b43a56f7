apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - pod-monitor.yaml
  - network-policy.yaml
  - alerts.yaml
configMapGenerator:
  - name: flux-crds-grafana-dashboard
    files:
      - flux-crds.json
    options:
      labels:
        grafana_dashboard: '1'
        # The dashboard's ${...} are Grafana's variables.
        kustomize.toolkit.fluxcd.io/substitute: disabled
labels:
  - pairs:
      app.kubernetes.io/part-of: flux
      # Flux's monitoring example selects PodMonitors by this.
      app.kubernetes.io/component: monitoring
      # And rules by its Helm release's name, which is kube-prometheus-stack's default.
      release: kube-prometheus-stack
