# For `promtool test rules`. monitoring.test.ts runs it beside the rules of config/monitoring/alerts.yaml.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a hold fires after ten minutes, once for two pods, and ends with the hold
    interval: 1m
    input_series:
      - series: flux_crds_release_held{exported_namespace="apps", name="shop", pod="a"}
        values: 1x15 0x10
      - series: flux_crds_release_held{exported_namespace="apps", name="shop", pod="b"}
        values: 1x15 0x10
      - series: flux_crds_release_held{exported_namespace="apps", name="brief", pod="a"}
        values: 1x5 0x20
      - series: flux_crds_release_held{exported_namespace="other", name="shop", pod="a"}
        values: 0x25
    alert_rule_test:
      - { alertname: FluxCrdsReleaseHeld, eval_time: 9m, exp_alerts: [] }
      - alertname: FluxCrdsReleaseHeld
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, exported_namespace: apps, name: shop }
            exp_annotations:
              summary: HelmRelease apps/shop is held for its CRDs.
              description: flux-crds plan --release apps/shop says why.
      - { alertname: FluxCrdsReleaseHeld, eval_time: 16m, exp_alerts: [] }

  - name: outdated fires after an hour, also across a rollout, and no other state does
    interval: 1m
    input_series:
      - series: flux_crds_release_state{exported_namespace="apps", name="shop", state="outdated", pod="a"}
        values: 1x30 stale
      - series: flux_crds_release_state{exported_namespace="apps", name="shop", state="outdated", pod="b"}
        values: _x30 1x35 stale
      - series: flux_crds_release_state{exported_namespace="apps", name="sound", state="current", pod="a"}
        values: 1x70
    alert_rule_test:
      - { alertname: FluxCrdsOutdated, eval_time: 59m, exp_alerts: [] }
      - alertname: FluxCrdsOutdated
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, exported_namespace: apps, name: shop }
            exp_annotations:
              summary: The cluster lacks CRD fields of HelmRelease apps/shop.
              description: The API server drops or rejects those fields. The release's events name them.
      - { alertname: FluxCrdsOutdated, eval_time: 67m, exp_alerts: [] }

  - name: a shard that is down fires by name, and a controller with one pod of two up does not
    interval: 1m
    input_series:
      - series: up{job="flux-crds", namespace="flux-system", controller="helm-controller", pod="a"}
        values: 1x10
      - series: up{job="flux-crds", namespace="flux-system", controller="helm-controller", pod="b"}
        values: 0x10
      - series: up{job="flux-crds", namespace="flux-system", controller="helm-controller-shard1", pod="c"}
        values: 0x7 1x2
    alert_rule_test:
      - { alertname: FluxCrdsDown, eval_time: 4m, exp_alerts: [] }
      - alertname: FluxCrdsDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, namespace: flux-system, controller: helm-controller-shard1 }
            exp_annotations:
              summary: flux-crds is down in helm-controller-shard1.
              description: &down With the gate on, that helm-controller reconciles no HelmRelease until it is back or removed.
      - { alertname: FluxCrdsDown, eval_time: 8m, exp_alerts: [] }

  - name: it fires when there is no sidecar to scrape
    interval: 1m
    input_series:
      - series: up{job="flux-system", namespace="flux-system"}
        values: 1x10
    alert_rule_test:
      - alertname: FluxCrdsDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: flux-crds }
            exp_annotations: { summary: flux-crds is down., description: *down }

  - name: the guard's alerts fire when no shard's guard works, and when it has kept something
    interval: 1m
    input_series:
      - series: flux_crds_guard_up{namespace="flux-system", pod="a"}
        values: 0x20
      - series: flux_crds_guard_up{namespace="flux-system", pod="b"}
        values: 1x2 0x17
      - series: flux_crds_guard_kept_total{what="crd"}
        values: 0x4 1x15
      - series: flux_crds_guard_kept_total{what="field"}
        values: 0x20
    alert_rule_test:
      - { alertname: FluxCrdsGuardOff, eval_time: 16m, exp_alerts: [] }
      - alertname: FluxCrdsGuardOff
        eval_time: 19m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: flux-system }
            exp_annotations:
              summary: The guard of flux-crds is off, so an update or a deletion of a CRD can lose data.
              description: The sidecar's log names the cause, which is most often a firewall or a missing grant.
      - alertname: FluxCrdsKept
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: info, what: crd }
            exp_annotations:
              summary: The guard of flux-crds has kept a crd that objects still need.
              description: kubectl get events -A --field-selector reason=CRDKept says which.
