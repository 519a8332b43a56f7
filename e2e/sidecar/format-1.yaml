# What version 0.1.0 stored for the releases of format-1.test.ts. Clusters hold this, so it is never regenerated.
refusal: 'flux-crds: format-1/held: sprockets.format-1.example.com: v1.spec.color would be dropped and 1 object holds data there (format-1/first). This comes with chart sprockets 2.0.0. No CRD was changed. Ways out: change or delete those objects; accept the loss with the annotation crds.force: "2.0.0"; use another chart version; or name the CRD in crds.exclude. Set annotations in Git (kustomize-controller undoes kubectl annotate).'
releases:
  outdated:
    flux-crds/state: '{"said":["8bd442de"]}'
  held:
    flux-crds/state: '{"said":["357e4a98"],"held":true}'
crds:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: widgets.format-1.example.com
      labels:
        helm.toolkit.fluxcd.io/name: plain
        helm.toolkit.fluxcd.io/namespace: format-1
      annotations:
        flux-crds/chart: widgets@1.0.0
        flux-crds/digest: f25cd79a94a0e1318089b2ed31b6f3c8
        helm.sh/resource-policy: keep
      managedFields:
        - manager: flux-crds
          operation: Apply
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1:
            {
              f:metadata:
                {
                  f:annotations: { f:flux-crds/chart: {}, f:flux-crds/digest: {}, f:helm.sh/resource-policy: {} },
                  f:labels: { f:helm.toolkit.fluxcd.io/name: {}, f:helm.toolkit.fluxcd.io/namespace: {} },
                },
              f:spec: { f:group: {}, f:names: { f:kind: {}, f:plural: {} }, f:scope: {}, f:versions: {} },
            }
    spec:
      group: format-1.example.com
      names:
        plural: widgets
        singular: widget
        kind: Widget
        listKind: WidgetList
      scope: Namespaced
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            {
              openAPIV3Schema:
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
            }
      conversion:
        strategy: None
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: gadgets.format-1.example.com
      labels:
        app.kubernetes.io/managed-by: Helm
        helm.toolkit.fluxcd.io/name: templated
        helm.toolkit.fluxcd.io/namespace: format-1
      annotations:
        helm.sh/resource-policy: keep
        meta.helm.sh/release-name: templated
        meta.helm.sh/release-namespace: format-1
      managedFields:
        - manager: helm-controller
          operation: Apply
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1:
            {
              f:metadata:
                {
                  f:annotations: { f:meta.helm.sh/release-name: {}, f:meta.helm.sh/release-namespace: {} },
                  f:labels:
                    {
                      f:app.kubernetes.io/managed-by: {},
                      f:helm.toolkit.fluxcd.io/name: {},
                      f:helm.toolkit.fluxcd.io/namespace: {},
                    },
                },
              f:spec: { f:group: {}, f:names: { f:kind: {}, f:plural: {} }, f:scope: {}, f:versions: {} },
            }
        - manager: flux-crds-marks
          operation: Update
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:metadata: { f:annotations: { f:helm.sh/resource-policy: {} } } }
    spec:
      group: format-1.example.com
      names:
        plural: gadgets
        singular: gadget
        kind: Gadget
        listKind: GadgetList
      scope: Namespaced
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            {
              openAPIV3Schema:
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
            }
      conversion:
        strategy: None
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: gizmos.format-1.example.com
      annotations:
        helm.sh/resource-policy: keep
      managedFields:
        - manager: kubectl
          operation: Apply
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:spec: { f:group: {}, f:names: { f:kind: {}, f:plural: {} }, f:scope: {}, f:versions: {} } }
        - manager: flux-crds-marks
          operation: Update
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:metadata: { f:annotations: { .: {}, f:helm.sh/resource-policy: {} } } }
    spec:
      group: format-1.example.com
      names:
        plural: gizmos
        singular: gizmo
        kind: Gizmo
        listKind: GizmoList
      scope: Namespaced
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            {
              openAPIV3Schema:
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
            }
      conversion:
        strategy: None
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: sprockets.format-1.example.com
      labels:
        helm.toolkit.fluxcd.io/name: held
        helm.toolkit.fluxcd.io/namespace: format-1
      annotations:
        flux-crds/chart: sprockets@1.0.0
        flux-crds/digest: a645ac31a148c54767303529dfd58bf5
        helm.sh/resource-policy: keep
      managedFields:
        - manager: flux-crds
          operation: Apply
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1:
            {
              f:metadata:
                {
                  f:annotations: { f:flux-crds/chart: {}, f:flux-crds/digest: {}, f:helm.sh/resource-policy: {} },
                  f:labels: { f:helm.toolkit.fluxcd.io/name: {}, f:helm.toolkit.fluxcd.io/namespace: {} },
                },
              f:spec: { f:group: {}, f:names: { f:kind: {}, f:plural: {} }, f:scope: {}, f:versions: {} },
            }
    spec:
      group: format-1.example.com
      names:
        plural: sprockets
        singular: sprocket
        kind: Sprocket
        listKind: SprocketList
      scope: Namespaced
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            {
              openAPIV3Schema:
                {
                  type: object,
                  properties:
                    { spec: { type: object, properties: { color: { type: string }, size: { type: integer } } } },
                },
            }
      conversion:
        strategy: None
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: cogs.format-1.example.com
      labels:
        helm.toolkit.fluxcd.io/name: retiring
        helm.toolkit.fluxcd.io/namespace: format-1
      annotations:
        flux-crds/chart: cogs@2.0.0
        flux-crds/digest: dd7eda9bb745b41ecb0c84eadd40b2fb+v1alpha1
        helm.sh/resource-policy: keep
      managedFields:
        - manager: flux-crds
          operation: Apply
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1:
            {
              f:metadata:
                {
                  f:annotations: { f:flux-crds/chart: {}, f:flux-crds/digest: {}, f:helm.sh/resource-policy: {} },
                  f:labels: { f:helm.toolkit.fluxcd.io/name: {}, f:helm.toolkit.fluxcd.io/namespace: {} },
                },
              f:spec: { f:group: {}, f:names: { f:kind: {}, f:plural: {} }, f:scope: {}, f:versions: {} },
            }
    spec:
      group: format-1.example.com
      names:
        plural: cogs
        singular: cog
        kind: Cog
        listKind: CogList
      scope: Namespaced
      versions:
        - name: v1alpha1
          served: true
          storage: false
          schema:
            {
              openAPIV3Schema:
                {
                  type: object,
                  properties:
                    { spec: { type: object, properties: { color: { type: string }, size: { type: integer } } } },
                },
            }
        - name: v1
          served: true
          storage: true
          schema:
            {
              openAPIV3Schema:
                {
                  type: object,
                  properties:
                    { spec: { type: object, properties: { color: { type: string }, size: { type: integer } } } },
                },
            }
      conversion:
        strategy: None
