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
  template:
    spec:
      # Three times --drain-timeout, and time to release the Lease.
      terminationGracePeriodSeconds: 45
      containers:
      - name: manager
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
