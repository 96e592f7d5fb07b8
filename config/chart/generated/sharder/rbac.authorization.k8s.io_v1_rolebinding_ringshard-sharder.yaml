apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sharder
  name: ringshard-sharder
  namespace: ringshard-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ringshard-sharder
subjects:
- kind: ServiceAccount
  name: ringshard-controller-manager
  namespace: ringshard-system
