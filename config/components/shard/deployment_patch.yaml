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
      # Three times the drain timeout, and time to release the Lease.
      terminationGracePeriodSeconds: 45
      containers:
      - name: ringshard-first
        env:
        # For arguments that refer to it.
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        # A program that does not read this goes by its host name, which is the same unless the pod sets another.
        - name: RINGSHARD_SHARD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        # With this, the shard marks its termination message, and its partitions move as soon as it has crashed.
        - name: RINGSHARD_POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
