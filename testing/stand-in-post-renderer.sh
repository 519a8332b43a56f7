#!/bin/sh
# A Helm post-renderer. Each argument is a folder with a kustomization of rendered.yaml, and the manifest passes through
# them in order.
set -e
cat >"$1/rendered.yaml"
while [ $# -gt 1 ]; do
  kustomize build "$1" >"$2/rendered.yaml"
  shift
done
exec kustomize build "$1"
