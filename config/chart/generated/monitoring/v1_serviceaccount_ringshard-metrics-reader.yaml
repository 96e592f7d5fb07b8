apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringshard-metrics-reader
  namespace: ringshard-system
