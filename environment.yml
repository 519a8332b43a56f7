name: flux-crds
channels:
  - conda-forge
  - nodefaults
dependencies:
  - nodejs=24.16.0
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - etcd=3.4.16
  - kubernetes-helm=4.2.0
  - kustomize=5.8.1
  - flux=2.8.8
  - jq=1.8.2
