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
