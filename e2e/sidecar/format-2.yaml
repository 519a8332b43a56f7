# What a build of format 2 stored for the releases of format-2.test.ts. Clusters hold this, so it is never regenerated.
refusal: 'flux-crds: format-2/held: sprockets.format-2.example.com: v1.spec.color would be dropped and 1 object holds data there (format-2/first). This comes with chart sprockets 2.0.0. No CRD was changed. Ways out: change or delete those objects; accept the loss with the annotation crds.force: "2.0.0"; use another chart version; or name the CRD in crds.exclude. Set annotations in Git (kustomize-controller undoes kubectl annotate).'
releases:
  fenced:
    flux-crds/state: '{"writing":{"at":1798514540098,"chart":"chart cogs 2.0.0","skipped":[],"notes":[{"crd":"cogs.format-2.example.com","digest":"58f8273c3fd588d9a731c17fb1683162","verb":"upgraded","removals":"v1.spec.color is removed, v1.spec.shape is removed"}]}}'
  held:
    flux-crds/state: '{"said":["5eac5fd4"],"held":true}'
  kept-wide:
    flux-crds/state: '{"said":["8c2925b9"]}'
  migrating:
    flux-crds/state: '{"migrating":[{"crd":"widgets.format-2.example.com","from":["v1alpha1"],"to":"v1","objects":3}]}'
  outdated:
    flux-crds/state: '{"said":["9753e563"]}'
  owed:
    flux-crds/state: '{"owed":[{"id":"1a2bfd1ff750846590","reason":"CRDsApplied","message":"CRDs of chart bolts 2.0.0: upgraded bolts.format-2.example.com.","revision":"2.0.0"}]}'
  posted:
    flux-crds/state: '{"owed":[{"id":"1a2bfd201f908fafe0","reason":"CRDsApplied","message":"CRDs of chart nuts 2.0.0: upgraded nuts.format-2.example.com.","revision":"2.0.0"}]}'
  unprotected:
    flux-crds/state: '{"said":["35d4ff29"]}'
  writing:
    flux-crds/state: '{"writing":{"at":1798514547839,"chart":"chart springs 2.0.0","skipped":[],"notes":[{"crd":"springs.format-2.example.com","digest":"8dc46f4732e790cbb18d75586e885615","verb":"upgraded"}]}}'
events:
  - apiVersion: v1
    kind: Event
    metadata:
      name: posted.1a2bfd201f908fafe0
      namespace: format-2
      annotations:
        helm.toolkit.fluxcd.io/revision: 2.0.0
    involvedObject:
      kind: HelmRelease
      namespace: format-2
      name: posted
      uid: 5bc735e9-2029-4fce-bcb3-b59758109a3a
      apiVersion: helm.toolkit.fluxcd.io/v2
      resourceVersion: '1035'
    reason: CRDsApplied
    message: 'CRDs of chart nuts 2.0.0: upgraded nuts.format-2.example.com.'
    source:
      component: flux-crds
    firstTimestamp: '2026-12-29T03:22:21Z'
    lastTimestamp: '2026-12-29T03:22:21Z'
    count: 1
    type: Normal
    reportingComponent: flux-crds
    reportingInstance: vm
etcd:
  /registry/format-2.example.com/widgets/format-2/a: '{"apiVersion":"format-2.example.com/v1","kind":"Widget","metadata":{"creationTimestamp":"2026-12-29T03:21:59Z","generation":1,"managedFields":[{"apiVersion":"format-2.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2026-12-29T03:21:59Z"}],"name":"a","namespace":"format-2","uid":"93393bd9-bbe2-4d3c-94d2-6c10bb6bd66d"},"spec":{"size":1}}'
  /registry/format-2.example.com/widgets/format-2/b: '{"apiVersion":"format-2.example.com/v1","kind":"Widget","metadata":{"creationTimestamp":"2026-12-29T03:21:59Z","generation":1,"managedFields":[{"apiVersion":"format-2.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2026-12-29T03:21:59Z"}],"name":"b","namespace":"format-2","uid":"b1541cd0-42ed-468c-affc-2c80db0edf00"},"spec":{"size":1}}'
  /registry/format-2.example.com/widgets/format-2/c: '{"apiVersion":"format-2.example.com/v1alpha1","kind":"Widget","metadata":{"creationTimestamp":"2026-12-29T03:21:59Z","generation":1,"managedFields":[{"apiVersion":"format-2.example.com/v1alpha1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2026-12-29T03:21:59Z"}],"name":"c","namespace":"format-2","uid":"bec92aa5-a246-46ab-8cd4-68e7aa67d0ff"},"spec":{"size":1}}'
serverSet:
  bolts.format-2.example.com: { generation: 2, storedVersions: [v1] }
  cogs.format-2.example.com: { generation: 2, storedVersions: [v1] }
  gadgets.format-2.example.com: { generation: 1, storedVersions: [v1] }
  gizmos.format-2.example.com: { generation: 1, storedVersions: [v1] }
  levers.format-2.example.com: { generation: 5, storedVersions: [v1] }
  nuts.format-2.example.com: { generation: 2, storedVersions: [v1] }
  pins.format-2.example.com: { generation: 1, storedVersions: [v1] }
  springs.format-2.example.com: { generation: 2, storedVersions: [v1] }
  sprockets.format-2.example.com: { generation: 1, storedVersions: [v1] }
  valves.format-2.example.com: { generation: 1, storedVersions: [v1] }
  widgets.format-2.example.com: { generation: 2, storedVersions: [v1alpha1, v1] }
crds:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: bolts.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: owed
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: bolts@2.0.0
        flux-crds/digest: 5055b0c4f1082a616c82b6555df0c4d8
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
      group: format-2.example.com
      names:
        plural: bolts
        singular: bolt
        kind: Bolt
        listKind: BoltList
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
      name: cogs.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: fenced
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: cogs@2.0.0
        flux-crds/digest: 58f8273c3fd588d9a731c17fb1683162+wide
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
      group: format-2.example.com
      names:
        plural: cogs
        singular: cog
        kind: Cog
        listKind: CogList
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
                    {
                      spec:
                        {
                          type: object,
                          properties:
                            {
                              color: { type: string, not: {} },
                              shape: { type: string, default: round, not: { not: { enum: [round] } } },
                              size: { type: integer },
                            },
                        },
                    },
                },
            }
      conversion:
        strategy: None
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: gadgets.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: wide
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: gadgets@2.0.0
        flux-crds/digest: 9cea832fa1b2dbef10be6a7110b8029a+wide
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
      group: format-2.example.com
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
      name: gizmos.format-2.example.com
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
      group: format-2.example.com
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
      name: levers.format-2.example.com
      labels:
        app.kubernetes.io/managed-by: Helm
        helm.toolkit.fluxcd.io/name: fenced-template
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        helm.sh/resource-policy: keep
        meta.helm.sh/release-name: fenced-template
        meta.helm.sh/release-namespace: format-2
      managedFields:
        - manager: helm-controller
          operation: Apply
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1:
            {
              f:metadata:
                {
                  f:annotations:
                    {
                      f:helm.sh/resource-policy: {},
                      f:meta.helm.sh/release-name: {},
                      f:meta.helm.sh/release-namespace: {},
                    },
                  f:labels:
                    {
                      f:app.kubernetes.io/managed-by: {},
                      f:helm.toolkit.fluxcd.io/name: {},
                      f:helm.toolkit.fluxcd.io/namespace: {},
                    },
                },
              f:spec:
                {
                  f:conversion: { f:strategy: {} },
                  f:group: {},
                  f:names: { f:kind: {}, f:listKind: {}, f:plural: {}, f:singular: {} },
                  f:scope: {},
                  f:versions: {},
                },
            }
        - manager: flux-crds-marks
          operation: Update
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:metadata: { f:annotations: { f:helm.sh/resource-policy: {} } } }
    spec:
      group: format-2.example.com
      names:
        plural: levers
        singular: lever
        kind: Lever
        listKind: LeverList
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
                    {
                      spec: { type: object, properties: { color: { type: string, not: {} }, size: { type: integer } } },
                    },
                },
            }
      conversion:
        strategy: None
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: nuts.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: posted
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: nuts@2.0.0
        flux-crds/digest: e8e26bde6004a6f9ecf50be19a414746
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
      group: format-2.example.com
      names:
        plural: nuts
        singular: nut
        kind: Nut
        listKind: NutList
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
      name: pins.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: kept-wide
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: pins@2.0.0
        flux-crds/digest: addbc259adb47147f590c480affee2c1+wide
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
      group: format-2.example.com
      names:
        plural: pins
        singular: pin
        kind: Pin
        listKind: PinList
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
      name: springs.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: writing
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: springs@2.0.0
        flux-crds/digest: 8dc46f4732e790cbb18d75586e885615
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
      group: format-2.example.com
      names:
        plural: springs
        singular: spring
        kind: Spring
        listKind: SpringList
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
      name: sprockets.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: held
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: sprockets@1.0.0
        flux-crds/digest: 79bc65ce8cbbffa4a3d22ffdf3f74d0b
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
      group: format-2.example.com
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
      name: valves.format-2.example.com
      labels:
        app.kubernetes.io/managed-by: Helm
        helm.toolkit.fluxcd.io/name: unprotected
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        helm.sh/resource-policy: keep
        meta.helm.sh/release-name: unprotected
        meta.helm.sh/release-namespace: format-2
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
      group: format-2.example.com
      names:
        plural: valves
        singular: valve
        kind: Valve
        listKind: ValveList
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
      name: widgets.format-2.example.com
      labels:
        helm.toolkit.fluxcd.io/name: migrating
        helm.toolkit.fluxcd.io/namespace: format-2
      annotations:
        flux-crds/chart: app@2.0.0
        flux-crds/digest: c86adfc5319fb7f35066db9d592f7a90+v1alpha1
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
      group: format-2.example.com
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
        - name: v1alpha1
          served: true
          storage: false
          schema:
            {
              openAPIV3Schema:
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
            }
      conversion:
        strategy: None
