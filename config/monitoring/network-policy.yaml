# Flux's own policies let other namespaces reach only port 8080.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-scraping-flux-crds
spec:
  podSelector:
    matchLabels:
      app: helm-controller
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - protocol: TCP
          port: 9442
