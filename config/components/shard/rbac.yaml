apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shard
rules:
- apiGroups: [ringshard.dev]
  resources: [controllerrings, ringassignments]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ringshard:shard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: shard
subjects:
- kind: ServiceAccount
  name: from-the-deployment
  namespace: system
---
# The ring's leaseNamespace, and that of the leader Lease, must be the Deployment's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shard
  namespace: system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ringshard:shard
  namespace: system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shard
subjects:
- kind: ServiceAccount
  name: from-the-deployment
  namespace: system
