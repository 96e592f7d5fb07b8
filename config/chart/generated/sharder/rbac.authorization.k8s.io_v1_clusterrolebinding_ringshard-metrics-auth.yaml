apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sharder
    app.kubernetes.io/part-of: ringshard
  name: ringshard-metrics-auth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ringshard-metrics-auth
subjects:
- kind: ServiceAccount
  name: ringshard-controller-manager
  namespace: ringshard-system
