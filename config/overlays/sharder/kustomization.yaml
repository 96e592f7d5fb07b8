apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ringshard-system
namePrefix: ringshard-
resources:
- ../../crd
- ../../base
- ../../rbac
- webhook_service.yaml
- flow_schema.yaml
configurations:
- references.yaml
patches:
- path: deployment_patch.yaml
  target:
    kind: Deployment
- patch: |-
    - {op: replace, path: /metadata/name, value: sharder}
  target:
    name: controller
labels:
- pairs:
    app.kubernetes.io/name: sharder
  includeSelectors: true
images:
- name: controller
  newName: localhost/ringshard/sharder
  newTag: dev
