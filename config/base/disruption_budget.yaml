apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: controller
  namespace: system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      control-plane: controller-manager
