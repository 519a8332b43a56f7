# What a build of format 3 stored for the releases of format-3.test.ts. Clusters hold this, so it is never regenerated.
refusals:
  sprockets-2.0.0.tgz:
    - 409
    - 'flux-crds: format-3/held: sprockets.format-3.example.com: v1.spec.color would be dropped and 1 object holds data there (format-3/first). This comes with chart sprockets 2.0.0. No CRD was changed. Ways out: move that data elsewhere; lose it with crds.force: "2.0.0" in Git; name the CRD in crds.exclude; use another chart version.'
  nuts-2.0.0.tgz:
    - 404
releases:
  held:
    flux-crds/state: '{"said":["315f2cd6"],"held":true}'
  migrating:
    flux-crds/state: '{"said":["d41892b1"],"migrating":[{"crd":"widgets.format-3.example.com","from":["v1alpha1"],"to":"v1","objects":3}]}'
  moving:
    flux-crds/state: '{"said":["10bedb96","c730054a"],"migrating":[{"crd":"nuts.format-3.example.com","from":["v1alpha1"],"to":"v1","objects":2}]}'
  outdated:
    flux-crds/state: '{"said":["26b76cbc"]}'
  retiring:
    flux-crds/state: '{"said":["55345e42"]}'
  retried:
    flux-crds/state: '{"retriedWith":["6ba37ddc"]}'
    reconcile.fluxcd.io/requestedAt: '2027-01-02T10:36:54.164Z'
    reconcile.fluxcd.io/resetAt: '2027-01-02T10:36:54.164Z'
  templated:
    flux-crds/state: '{"said":["c730054a"]}'
etcd:
  /registry/format-3.example.com/gadgets/format-3/first: '{"apiVersion":"format-3.example.com/v1","kind":"Gadget","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"first","namespace":"format-3","uid":"9152df6f-2350-4c85-a9e9-1da97250a270"},"spec":{"size":1}}'
  /registry/format-3.example.com/levers/format-3/first: '{"apiVersion":"format-3.example.com/v1","kind":"Lever","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"first","namespace":"format-3","uid":"cf376833-b8db-4bd9-9b46-f409c683727e"},"spec":{"size":1}}'
  /registry/format-3.example.com/nuts/format-3/a: '{"apiVersion":"format-3.example.com/v1","kind":"Nut","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"a","namespace":"format-3","uid":"17fd6829-9715-4016-810e-aaf880c4410c"},"spec":{"size":1}}'
  /registry/format-3.example.com/nuts/format-3/b: '{"apiVersion":"format-3.example.com/v1alpha1","kind":"Nut","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1alpha1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"b","namespace":"format-3","uid":"785482ca-6a0e-4e54-9d72-feb314d049c3"},"spec":{"size":1}}'
  /registry/format-3.example.com/routes/format-3/first: '{"apiVersion":"format-3.example.com/v1","kind":"Route","metadata":{"creationTimestamp":"2027-01-02T10:36:53Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:color":{},"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:53Z"}],"name":"first","namespace":"format-3","uid":"017a3dfd-49c6-467b-b138-7a2c19dbb1c6"},"spec":{"color":"red","size":1}}'
  /registry/format-3.example.com/sprockets/format-3/first: '{"apiVersion":"format-3.example.com/v1","kind":"Sprocket","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:color":{},"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"first","namespace":"format-3","uid":"5bed181d-cf6c-456d-bd9d-8e4d82aefb28"},"spec":{"color":"red","size":1}}'
  /registry/format-3.example.com/valves/format-3/first: '{"apiVersion":"format-3.example.com/v1","kind":"Valve","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"first","namespace":"format-3","uid":"183b52df-6ea8-40fa-83fb-038eaf7157e7"},"spec":{"size":1}}'
  /registry/format-3.example.com/widgets/format-3/a: '{"apiVersion":"format-3.example.com/v1","kind":"Widget","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"a","namespace":"format-3","uid":"b2e2e3f1-cdc2-4cbf-8779-76430f96750a"},"spec":{"size":1}}'
  /registry/format-3.example.com/widgets/format-3/b: '{"apiVersion":"format-3.example.com/v1","kind":"Widget","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"b","namespace":"format-3","uid":"d89afdb1-ab5d-4645-b8ac-4c4b3606d724"},"spec":{"size":1}}'
  /registry/format-3.example.com/widgets/format-3/c: '{"apiVersion":"format-3.example.com/v1alpha1","kind":"Widget","metadata":{"creationTimestamp":"2027-01-02T10:36:45Z","generation":1,"managedFields":[{"apiVersion":"format-3.example.com/v1alpha1","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{}}},"manager":"test","operation":"Apply","time":"2027-01-02T10:36:45Z"}],"name":"c","namespace":"format-3","uid":"2908f0ca-f225-4daa-8738-2f532ce7c357"},"spec":{"size":1}}'
serverSet:
  cogs.format-3.example.com:
    generation: 2
    storedVersions:
      - v1
  gadgets.format-3.example.com:
    generation: 1
    storedVersions:
      - v1
  gizmos.format-3.example.com:
    generation: 1
    storedVersions:
      - v1
  levers.format-3.example.com:
    generation: 1
    storedVersions:
      - v1
  nuts.format-3.example.com:
    generation: 2
    storedVersions:
      - v1alpha1
      - v1
  routes.format-3.example.com:
    generation: 2
    storedVersions:
      - v1
  sprockets.format-3.example.com:
    generation: 1
    storedVersions:
      - v1
  valves.format-3.example.com:
    generation: 1
    storedVersions:
      - v1
  widgets.format-3.example.com:
    generation: 2
    storedVersions:
      - v1alpha1
      - v1
crds:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: cogs.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: retiring
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: cogs@2.0.0
        flux-crds/digest: 0374a46697c0b1ef225c9dfc8e3e3280+v1beta1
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
      group: format-3.example.com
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
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
            }
        - name: v1beta1
          served: true
          storage: false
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
      name: gadgets.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: wide
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: gadgets@2.0.0
        flux-crds/digest: 6a76f268e1f848f400c932f280c0b161+wide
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
      group: format-3.example.com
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
      name: gizmos.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: outdated
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: gizmos@1.0.0
        flux-crds/digest: 2e8c75810526eae78b3fe9441b60d235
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
      group: format-3.example.com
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
      name: levers.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: renamed
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: levers@1.0.0
        flux-crds/digest: 7791099e88b332762be1512fa405f15c
        flux-crds/managed-fields: c2a55e4e66c3acf2a0ea0d4f6385fc04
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
        - manager: flux-crds-marks
          operation: Update
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:metadata: { f:annotations: { f:flux-crds/managed-fields: {} } } }
    spec:
      group: format-3.example.com
      names:
        plural: levers
        singular: lever
        kind: Lever
        listKind: LeverList
      scope: Namespaced
      versions:
        - name: v1alpha1
          served: true
          storage: false
          schema:
            {
              openAPIV3Schema:
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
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
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: nuts.format-3.example.com
      labels:
        app.kubernetes.io/managed-by: Helm
        helm.toolkit.fluxcd.io/name: moving
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/migration: '{"by":"sidecar","writesObjects":true,"from":"v1alpha1","to":"v1","storedVersions":["v1alpha1"],"since":"966","restore":null,"digest":"5186316eee338b29a11ba053dc331de8"}'
        helm.sh/resource-policy: keep
        meta.helm.sh/release-name: moving
        meta.helm.sh/release-namespace: format-3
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
              f:spec: { f:group: {}, f:names: { f:kind: {}, f:plural: {} }, f:scope: {} },
            }
        - manager: flux-crds-marks
          operation: Update
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:metadata: { f:annotations: { f:helm.sh/resource-policy: {} } } }
        - manager: helm-controller
          operation: Update
          apiVersion: apiextensions.k8s.io/v1
          fieldsType: FieldsV1
          fieldsV1: { f:metadata: { f:annotations: { f:flux-crds/migration: {} } }, f:spec: { f:versions: {} } }
    spec:
      group: format-3.example.com
      names:
        plural: nuts
        singular: nut
        kind: Nut
        listKind: NutList
      scope: Namespaced
      versions:
        - name: v1alpha1
          served: true
          storage: false
          schema:
            {
              openAPIV3Schema:
                { type: object, properties: { spec: { type: object, properties: { size: { type: integer } } } } },
            }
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
      name: routes.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: fuller
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: routes@1.0.0
        flux-crds/digest: da5fb7b416ab035ff1e2a6d2875fd67e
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
      group: format-3.example.com
      names:
        plural: routes
        singular: route
        kind: Route
        listKind: RouteList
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
      name: sprockets.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: held
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: sprockets@1.0.0
        flux-crds/digest: 51998bc04f3a2332c149ebeb00aa68b4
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
      group: format-3.example.com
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
      name: valves.format-3.example.com
      labels:
        app.kubernetes.io/managed-by: Helm
        helm.toolkit.fluxcd.io/name: templated
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        helm.sh/resource-policy: keep
        meta.helm.sh/release-name: templated
        meta.helm.sh/release-namespace: format-3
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
      group: format-3.example.com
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
      name: widgets.format-3.example.com
      labels:
        helm.toolkit.fluxcd.io/name: migrating
        helm.toolkit.fluxcd.io/namespace: format-3
      annotations:
        flux-crds/chart: app@2.0.0
        flux-crds/digest: cc62d55fae1c731c49153f0ee5b1855c+v1alpha1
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
      group: format-3.example.com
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
