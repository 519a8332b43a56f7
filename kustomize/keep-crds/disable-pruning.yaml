# Sets one annotation on each CRD, and touches nothing else. A strategic merge would drop blank values, and a JSON patch
# would round large integers.
apiVersion: builtin
kind: AnnotationsTransformer
metadata:
  name: disable-pruning
annotations:
  kustomize.toolkit.fluxcd.io/prune: disabled
fieldSpecs:
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    path: metadata/annotations
    create: true
