apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: shards
  namespace: system
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: controller
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - type: Resource
    resource:
      name: cpu
      target:
        type: AverageValue
        averageValue: 500m
  behavior:
    # A new shard is busy while it loads and reconciles its share. That is no reason for another.
    scaleUp:
      stabilizationWindowSeconds: 120
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
      - {type: Pods, value: 1, periodSeconds: 120}
