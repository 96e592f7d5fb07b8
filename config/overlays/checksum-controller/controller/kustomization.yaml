apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: checksum-system
namePrefix: checksum-
resources:
- ../../../base
- rbac.yaml
components:
- ../../../components/shard
replicas:
- name: controller
  count: 3
patches:
- patch: |-
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: RINGSHARD_RING, value: checksum}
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
