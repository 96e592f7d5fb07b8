# Scrapes the sharder and the example controllers.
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
    authorization:
      credentials: {name: ringshard-metrics-reader, key: token}
    tlsConfig:
      # Each process makes a self-signed certificate for its metrics.
      insecureSkipVerify: true
---
# An account that can do nothing else. A Prometheus may be forbidden to read its own token's file, and that
# token should not go to a server that is not verified.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringshard-metrics-reader
---
apiVersion: v1
kind: Secret
metadata:
  name: ringshard-metrics-reader
  annotations:
    kubernetes.io/service-account.name: ringshard-metrics-reader
type: kubernetes.io/service-account-token
---
# Not named after the role, since users have bindings of that name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ringshard-service-monitor
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ringshard-metrics-reader
subjects:
- kind: ServiceAccount
  name: ringshard-metrics-reader
  namespace: ringshard-system
