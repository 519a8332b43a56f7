# Flux's own policies let other namespaces reach only port 8080.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-scraping-flux-crds
spec:
  podSelector:
    matchLabels:
      flux-crds/sidecar: 'true'
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - protocol: TCP
          port: 9442
        # Where Flux has no policies, this one would otherwise shut helm-controller's own metrics off.
        - protocol: TCP
          port: 8080
