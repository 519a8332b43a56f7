#!/bin/sh
# Installs the programs pinned in environment.yml into the folder given as $1.
set -eu
prefix=$1

for installer in micromamba mamba conda; do
  command -v "$installer" >/dev/null 2>&1 || continue
  echo "Installing environment.yml into $prefix with $installer"
  rm -rf "$prefix"
  if [ "$installer" = micromamba ]; then
    exec micromamba create --yes --quiet --prefix "$prefix" --file environment.yml
  fi
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true exec "$installer" env create --quiet --prefix "$prefix" --file environment.yml
done

cat >&2 <<'END'
None of micromamba, mamba and conda is on PATH. Install one, and run this command again:
  https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
It fetches Node 24, etcd, kube-apiserver, kubectl, helm, kustomize, flux and jq into .tools/, and changes nothing else.
END
exit 1
