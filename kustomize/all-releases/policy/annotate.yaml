# Sets one annotation, and touches nothing else. A strategic merge would drop blank values, and a JSON patch would round
# large integers. AnnotationsTransformer selects only by kind, so the releases have a kind of their own meanwhile.
apiVersion: builtin
kind: ValueAddTransformer
metadata:
  name: mark
value: HelmReleaseWithoutCrdsPolicy
targets:
  - selector:
      group: helm.toolkit.fluxcd.io
      kind: HelmRelease
      # The sidecar reads the key in any letter case, and a selector knows only the spellings that it is given.
      annotationSelector: >-
        !crds.policy, !Crds.policy, !CRDs.policy, !CRDS.policy,
        !crds.Policy, !Crds.Policy, !CRDs.Policy, !CRDS.Policy,
        !crds.POLICY, !Crds.POLICY, !CRDs.POLICY, !CRDS.POLICY
    fieldPath: kind
---
apiVersion: builtin
kind: AnnotationsTransformer
metadata:
  name: annotate
annotations:
  crds.policy: CreateReplace
fieldSpecs:
  - kind: HelmReleaseWithoutCrdsPolicy
    path: metadata/annotations
    create: true
---
apiVersion: builtin
kind: ValueAddTransformer
metadata:
  name: unmark
value: HelmRelease
targets:
  - selector:
      kind: HelmReleaseWithoutCrdsPolicy
    fieldPath: kind
