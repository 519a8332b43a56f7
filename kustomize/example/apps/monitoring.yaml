apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: kube-prometheus-stack
  namespace: monitoring
spec:
  interval: 1h
  url: https://charts.example.com/kube-prometheus-stack
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: kube-prometheus-stack
  namespace: monitoring
  annotations:
    crds.policy: CreateReplace
spec:
  interval: 1h
  chart:
    spec:
      chart: kube-prometheus-stack
      version: 88.5.3
      sourceRef:
        kind: HelmRepository
        name: kube-prometheus-stack
  upgrade:
    remediation:
      retries: 2
