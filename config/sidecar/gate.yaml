# Appended, so that other patches still find the manager's variables and volumes at their indexes.
- op: test
  path: /spec/template/spec/containers/0/name
  value: manager
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: SOURCE_CONTROLLER_LOCALHOST
    value: 127.0.0.1:9441
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: SOURCE_WATCHER_LOCALHOST
    value: 127.0.0.1:9441
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: flux-crds-tmp
    emptyDir: {}
