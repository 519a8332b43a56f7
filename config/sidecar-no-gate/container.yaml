# A JSON patch, because a strategic merge would put the container first, where Flux's patches expect the manager.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: flux-crds
    # Set your own image with `images:` in the kustomization that uses this component.
    image: flux-crds
    args: [run, --gate-addr=]
    env:
      - name: POD_NAME
        valueFrom:
          fieldRef:
            fieldPath: metadata.name
      - name: RUNTIME_NAMESPACE
        valueFrom:
          fieldRef:
            fieldPath: metadata.namespace
      # docs/benchmark.md gives the reasons for the heap size and the resources.
      - name: NODE_OPTIONS
        value: --max-old-space-size=384
    ports:
      - name: http-flux-crds
        containerPort: 9442
    livenessProbe:
      httpGet:
        path: /healthz
        port: http-flux-crds
      timeoutSeconds: 5
      failureThreshold: 6
    resources:
      requests:
        cpu: 50m
        memory: 160Mi
      limits:
        memory: 1Gi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      seccompProfile:
        type: RuntimeDefault
    volumeMounts:
      - name: flux-crds-tmp
        mountPath: /tmp
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: flux-crds-tmp
    emptyDir: {}
