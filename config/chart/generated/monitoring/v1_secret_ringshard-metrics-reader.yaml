apiVersion: v1
kind: Secret
metadata:
  annotations:
    kubernetes.io/service-account.name: ringshard-metrics-reader
  name: ringshard-metrics-reader
  namespace: ringshard-system
type: kubernetes.io/service-account-token
