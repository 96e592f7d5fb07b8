apiVersion: ringshard.dev/v1alpha1
kind: ControllerRing
metadata:
  name: reloader
spec:
  # `ringshard run` selects by the partition label, which only a Share ring has.
  cache: Share
  leaseNamespace: reloader
  # One Deployment can use many ConfigMaps and Secrets. This way a single shard updates it.
  partitionBy: Namespace
  resources:
  - {group: "", resource: configmaps}
  - {group: "", resource: secrets}
---
# Lets the sharder label the ring's objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ringshard-ring-reloader
  labels:
    ringshard.dev/aggregate-to-sharder: "true"
rules:
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, list, watch, patch]
