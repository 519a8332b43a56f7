# The container of every install. After an edit in config/, run `node scripts/manifests.ts`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helm-controller
spec:
  template:
    metadata:
      labels:
        # What monitoring and the guard's Service select. Flux's own labels differ by shard, by version and by installer.
        flux-crds/sidecar: 'true'
    spec:
      # A native sidecar starts before the manager, stops after it, and leaves it at containers/0.
      initContainers:
        - name: flux-crds
          # Set your own image with `images:` in the kustomization that uses this component.
          image: flux-crds
          restartPolicy: Always
          args: [run]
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
            - name: https-guard
              containerPort: 9443
          startupProbe:
            httpGet:
              path: /healthz
              port: http-flux-crds
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet:
              path: /healthz
              port: http-flux-crds
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http-flux-crds
            timeoutSeconds: 5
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
