apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ringshard
  namespace: ringshard-system
spec:
  endpoints:
  - authorization:
      credentials:
        key: token
        name: ringshard-metrics-reader
    port: metrics
    scheme: https
    tlsConfig:
      insecureSkipVerify: true
  namespaceSelector:
    matchNames:
    - ringshard-system
    - checksum-system
    - namespace-system
  selector:
    matchLabels:
      app.kubernetes.io/component: metrics
      app.kubernetes.io/part-of: ringshard
