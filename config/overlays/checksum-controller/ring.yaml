apiVersion: ringshard.dev/v1alpha1
kind: ControllerRing
metadata:
  name: checksum
spec:
  # Divides the memory too. Without it, and the ClusterRole below, only the work is divided.
  cache: Share
  leaseNamespace: checksum-system
  resources:
  - group: ""
    resource: secrets
    controlledResources:
    - group: ""
      resource: configmaps
---
# Lets the sharder label the ring's objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ringshard-ring-checksum
  labels:
    ringshard.dev/aggregate-to-sharder: "true"
rules:
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, patch]
