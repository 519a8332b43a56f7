apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: flux-crds
spec:
  selector:
    matchLabels:
      flux-crds/sidecar: 'true'
  podMetricsEndpoints:
    - port: http-flux-crds
      relabelings:
        - targetLabel: job
          replacement: flux-crds
        # helm-controller, or a shard such as helm-controller-shard1.
        - targetLabel: controller
          sourceLabels: [__meta_kubernetes_pod_label_app]
