# Sets spec.install.crds and spec.upgrade.crds to Skip, and touches nothing else. The usual means do not:
# a strategic merge drops blank values, a JSON patch rounds large integers, and a replacement fails on a blank `install:`.
# LabelTransformer sets a key in any map but selects only by kind, so the releases have a kind of their own meanwhile.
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
apiVersion: builtin
kind: LabelTransformer
metadata:
  name: skip
labels:
  crds: Skip
fieldSpecs:
  - kind: HelmReleaseWithCrdsPolicy
    path: spec/install
    create: true
  - kind: HelmReleaseWithCrdsPolicy
    path: spec/upgrade
    create: true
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
