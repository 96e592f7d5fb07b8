aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      ringshard.dev/aggregate-to-sharder: "true"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sharder
  name: ringshard-sharder-rings
