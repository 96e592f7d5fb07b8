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
---
# Lets the sharder see that a shard's container has terminated. Without it, the shard's Lease is waited out.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ringshard:failover
  namespace: system
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ringshard:failover
  namespace: system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ringshard:failover
subjects:
- kind: ServiceAccount
  name: ringshard-controller-manager
  namespace: ringshard-system
