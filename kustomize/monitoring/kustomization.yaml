# Scraping, alerts and a dashboard. It needs the Prometheus Operator's CRDs, so give it a Kustomization of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - objects
