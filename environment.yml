# What conda-forge builds for every platform. scripts/install-tools.sh adds etcd, kube-apiserver and kubectl.
name: flux-crds
channels:
  - conda-forge
  - nodefaults
dependencies:
  - nodejs=24.16.0
  - kubernetes-helm=4.2.0
  - kustomize=5.8.1
  - flux=2.8.8
  - actionlint=1.7.12
