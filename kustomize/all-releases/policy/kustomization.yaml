# A component of its own, because a component's transformers run after the components that it names.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
transformers:
  - annotate.yaml
