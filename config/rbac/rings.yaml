# Collects the rights that each ring grants on its resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sharder-rings
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      ringshard.dev/aggregate-to-sharder: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sharder-rings
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sharder-rings
subjects:
- kind: ServiceAccount
  name: controller-manager
  namespace: system
