# Roles for others to bind. The sharder has neither.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: metrics-reader
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: viewer
rules:
- apiGroups: [ringshard.dev]
  resources: [controllerrings, ringassignments]
  verbs: [get, list, watch]
# For `ringshard status`, to tell whether the sharder runs.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [ringshard-sharder]
  verbs: [list]
