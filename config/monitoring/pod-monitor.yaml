apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: flux-crds
spec:
  selector:
    matchLabels:
      app: helm-controller
  podMetricsEndpoints:
    - port: http-flux-crds
      relabelings:
        - targetLabel: job
          replacement: flux-crds
