# flux bootstrap writes gotk-components.yaml. To try this folder: flux install --export > gotk-components.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gotk-components.yaml
  - gotk-sync.yaml
components:
  - ../../../../sidecar
images:
  - name: flux-crds
    newName: registry.example.com/platform/flux-crds
    newTag: 0.1.0
