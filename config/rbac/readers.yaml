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
# For `ringshard status` and `where`: the shards' Leases, in whatever namespace a ring names, and the sharder's.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
# To test a ring's namespaceSelector.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
