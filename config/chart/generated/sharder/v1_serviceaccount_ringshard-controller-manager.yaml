apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: sharder
    app.kubernetes.io/part-of: ringshard
  name: ringshard-controller-manager
  namespace: ringshard-system
