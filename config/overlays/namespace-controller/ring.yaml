apiVersion: ringshard.dev/v1alpha1
kind: ControllerRing
metadata:
  name: namespace
spec:
  # Divides the memory too. Without it, and the ClusterRole below, only the work is divided.
  cache: Share
  leaseNamespace: namespace-system
  resources:
  - group: ""
    resource: namespaces
---
# Lets the sharder label the ring's objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ringshard-ring-namespace
  labels:
    ringshard.dev/aggregate-to-sharder: "true"
rules:
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, patch]
