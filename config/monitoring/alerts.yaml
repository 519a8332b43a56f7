apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: flux-crds
spec:
  groups:
    - name: flux-crds
      rules:
        - alert: FluxCrdsReleaseHeld
          expr: max by (exported_namespace, name) (flux_crds_release_held) == 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: HelmRelease {{ $labels.exported_namespace }}/{{ $labels.name }} is held for its CRDs.
            description: flux-crds plan --release {{ $labels.exported_namespace }}/{{ $labels.name }} says why.
        - alert: FluxCrdsOutdated
          expr: max by (exported_namespace, name) (flux_crds_release_state{state="outdated"}) == 1
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: The cluster lacks CRD fields of HelmRelease {{ $labels.exported_namespace }}/{{ $labels.name }}.
            description: The API server drops or rejects those fields. The release's events name them.
        - alert: FluxCrdsGuardOff
          expr: max by (namespace) (flux_crds_guard_up) == 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The guard of flux-crds is off, so an update or a deletion of a CRD can lose data.
            description: The sidecar's log names the cause, which is most often a firewall or a missing grant.
        - alert: FluxCrdsKept
          expr: sum by (what) (increase(flux_crds_guard_kept_total[1h])) > 0
          for: 1m
          labels:
            severity: info
          annotations:
            summary: The guard of flux-crds has kept a {{ $labels.what }} that objects still need.
            description: kubectl get events -A --field-selector reason=CRDKept says which.
        - alert: FluxCrdsDown
          expr: max by (namespace, controller) (up{job="flux-crds"}) == 0 or absent(up{job="flux-crds"})
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: flux-crds is down{{ with $labels.controller }} in {{ . }}{{ end }}.
            description: With the gate on, that helm-controller reconciles no HelmRelease until it is back or removed.
