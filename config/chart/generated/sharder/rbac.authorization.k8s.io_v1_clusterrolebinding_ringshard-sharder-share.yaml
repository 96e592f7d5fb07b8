apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sharder
  name: ringshard-sharder-share
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ringshard-sharder-share
subjects:
- kind: ServiceAccount
  name: ringshard-controller-manager
  namespace: ringshard-system
