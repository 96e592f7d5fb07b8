apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # A new shard is up before an old one stops, and inherits its partitions.
  strategy:
    $patch: replace
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  # A shard is ready before its child has started. This gives a broken child the time to stop a rollout.
  minReadySeconds: 20
  template:
    spec:
      # --drain-timeout, a third of --lease-duration, and time to release the Lease.
      terminationGracePeriodSeconds: 45
      initContainers:
      - name: ringshard
        image: ringshard
        imagePullPolicy: IfNotPresent
        args: [copy-self, /ringshard]
        volumeMounts:
        - name: ringshard
          mountPath: /ringshard
        resources:
          requests:
            cpu: 10m
            memory: 32Mi
          limits:
            memory: 128Mi
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
          seccompProfile:
            type: RuntimeDefault
      containers:
      - name: manager
        command:
        - /ringshard/ringshard
        - run
        - --shard-name=$(POD_NAME)
        - --health-probe-bind-address=:8091
        - --
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        # With this, the shard marks its termination message, and its partitions move as soon as it has crashed.
        - name: RINGSHARD_POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        volumeMounts:
        - name: ringshard
          mountPath: /ringshard
          readOnly: true
        # The child's own probes would fail while it is restarted, and on a shard that stands by.
        startupProbe: null
        livenessProbe:
          $patch: replace
          httpGet:
            path: /healthz
            port: 8091
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          $patch: replace
          httpGet:
            path: /readyz
            port: 8091
          periodSeconds: 2
          timeoutSeconds: 5
      volumes:
      - name: ringshard
        emptyDir: {}
