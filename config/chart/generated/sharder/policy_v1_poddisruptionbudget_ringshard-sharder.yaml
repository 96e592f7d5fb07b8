apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/name: sharder
    app.kubernetes.io/part-of: ringshard
  name: ringshard-sharder
  namespace: ringshard-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sharder
      control-plane: controller-manager
  unhealthyPodEvictionPolicy: AlwaysAllow
