#!/usr/bin/env bash
# Runs e2e/demo/scenarios.test.ts on kind, with real Flux and the image given as $1 as its sidecar.
set -euo pipefail
image=$1
cluster=flux-crds-e2e

for program in docker kind; do
  command -v "$program" >/dev/null || { echo "make e2e-kind needs $program on PATH" >&2; exit 1; }
done

work=$(mktemp -d)
export KUBECONFIG=$work/kubeconfig
kind create cluster --name "$cluster" --wait 2m
finish() {
  [ $? -eq 0 ] || kubectl -n flux-system logs deployment/helm-controller --all-containers --tail 200 || true
  kind delete cluster --name "$cluster"
  rm -rf "$work"
}
trap finish EXIT
kind load docker-image --name "$cluster" "$image"

cp -R kustomize config "$work"
flux install --export >"$work/gotk-components.yaml"
cat >"$work/kustomization.yaml" <<END
resources: [gotk-components.yaml]
components: [kustomize/sidecar]
images: [{name: flux-crds, newName: "${image%:*}", newTag: "${image##*:}"}]
END
kustomize build "$work" | kubectl apply --server-side -f -
kubectl -n flux-system wait --for=condition=Available --timeout=5m deployment --all

# source-controller fetches the tests' charts from this machine, at its address on kind's network. That needs Linux.
E2E_KIND_HOST=$(docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' "$cluster-control-plane") \
  E2E_KIND_KUBECONFIG=$KUBECONFIG npx vitest run e2e/demo/scenarios.test.ts
