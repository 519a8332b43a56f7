# Appends to spec.postRenderers, and touches nothing else. A strategic merge would drop blank values, and a JSON patch
# would round large integers. A replacement does neither, but fails on a blank `postRenderers:`.
# LabelTransformer makes that a list but selects only by kind, so the releases have a kind of their own meanwhile.
apiVersion: builtin
kind: ValueAddTransformer
metadata:
  name: mark
value: HelmReleaseWithCrdsPolicy
targets:
  - selector:
      group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      annotationSelector: crds.policy
    fieldPath: kind
---
# Passing through `[]` turns a blank into an empty list. The path leads nowhere, so no label is set.
apiVersion: builtin
kind: LabelTransformer
metadata:
  name: blank-to-list
labels:
  never: set
fieldSpecs:
  - kind: HelmReleaseWithCrdsPolicy
    path: spec/postRenderers[]/nowhere
---
apiVersion: builtin
kind: ValueAddTransformer
metadata:
  name: unmark
value: HelmRelease
targets:
  - selector:
      kind: HelmReleaseWithCrdsPolicy
    fieldPath: kind
---
# No post-renderer has a `slot`, so one that has is created at the end, and then replaced whole.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: append
replacements:
  - source:
      group: flux-crds.local
      kind: PostRenderer
      fieldPath: spec
    targets:
      - select:
          group: helm.toolkit.fluxcd.io
          kind: HelmRelease
          annotationSelector: crds.policy
        fieldPaths:
          - spec.postRenderers.[slot=new]
        options:
          create: true
---
# As local-config it would stay until the end of the build, and clash with a second use of this component.
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: remove-source
patch: |
  $patch: delete
  apiVersion: flux-crds.local/v1
  kind: PostRenderer
  metadata:
    name: keep-crds
