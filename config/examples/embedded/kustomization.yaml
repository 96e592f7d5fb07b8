# The checksum controller as three shards, in a cluster that has nothing of Ringshard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: checksum-system
namePrefix: checksum-
resources:
- ../../base
- rbac.yaml
replicas:
- name: controller
  count: 3
patches:
- patch: |-
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: RINGSHARD_EMBEDDED, value: "true"}
    # Optional, with the right to watch pods: a crashed shard's partitions then move at once.
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: RINGSHARD_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  target:
    kind: Deployment
labels:
- pairs:
    app.kubernetes.io/name: checksum-controller
  includeSelectors: true
images:
- name: controller
  newName: localhost/ringshard/checksum-controller
  newTag: dev
