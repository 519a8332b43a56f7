# Added to environment.yml on linux-64. conda-forge has no etcd or Prometheus for Arm, and no Kubernetes for Linux on it.
name: flux-crds
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - etcd=3.4.16
  - prometheus=2.34.0
