# Scrapes the sharder and the example controllers. Prometheus's service account needs the ClusterRole
# ringshard-metrics-reader.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ringshard
spec:
  namespaceSelector:
    matchNames: [ringshard-system, checksum-system, namespace-system]
  selector:
    matchLabels:
      app.kubernetes.io/part-of: ringshard
      app.kubernetes.io/component: metrics
  endpoints:
  - port: metrics
    scheme: https
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      # Each process makes a self-signed certificate for its metrics.
      insecureSkipVerify: true
