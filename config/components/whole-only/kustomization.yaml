# For the sharder of a cluster whose rings are all Whole: it may then write no MutatingWebhookConfiguration.
# The role is emptied and not left out, since `kubectl apply` would not remove it from an earlier installation.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: ClusterRole, name: ringshard-sharder-share}
  patch: |-
    - {op: replace, path: /rules, value: []}
