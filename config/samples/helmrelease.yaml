# A release with the annotations that most need. docs/reference.md has them all.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: traefik
  namespace: default
  annotations:
    crds.policy: CreateReplace
    crds.exclude: '*.gateway.networking.k8s.io'
spec:
  interval: 1h
  chart:
    spec:
      chart: traefik
      version: 40.1.0
      sourceRef:
        kind: HelmRepository
        name: traefik
  # Without Skip, helm-controller applies the excluded CRDs too.
  install:
    crds: Skip
  upgrade:
    crds: Skip
