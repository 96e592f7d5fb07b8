apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: namespace-system
namePrefix: namespace-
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
      value: {name: RINGSHARD_RING, value: namespace}
  target:
    kind: Deployment
labels:
- pairs:
    app.kubernetes.io/name: namespace-controller
  includeSelectors: true
images:
- name: controller
  newName: localhost/ringshard/namespace-controller
  newTag: dev
