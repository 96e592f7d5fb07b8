# Scales the shards of a controller by CPU use.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- autoscaler.yaml
patches:
# Otherwise each apply would undo the autoscaler's choice.
- patch: |-
    - {op: remove, path: /spec/replicas}
  target:
    kind: Deployment
    labelSelector: control-plane=controller-manager
replacements:
- source: {kind: Deployment, fieldPath: metadata.name}
  targets:
  - select: {kind: HorizontalPodAutoscaler}
    fieldPaths: [spec.scaleTargetRef.name]
- source: {kind: Deployment, fieldPath: metadata.namespace}
  targets:
  - select: {kind: HorizontalPodAutoscaler}
    fieldPaths: [metadata.namespace]
