apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ringshard
  namespace: ringshard-system
spec:
  endpoints:
  - bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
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
