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
---
# Lets the sharder see that a shard's container has terminated. Without it, the shard's Lease is waited out.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ringshard:failover
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ringshard:failover
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ringshard:failover
subjects:
- kind: ServiceAccount
  name: ringshard-controller-manager
  namespace: ringshard-system
