apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ringshard:run
rules:
- apiGroups: [ringshard.dev]
  resources: [controllerrings, ringassignments]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ringshard:run
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ringshard:run
subjects:
- kind: ServiceAccount
  name: from-the-deployment
---
# The ring's leaseNamespace must be the namespace that this Role ends up in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ringshard:run
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ringshard:run
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ringshard:run
subjects:
- kind: ServiceAccount
  name: from-the-deployment
