# Makes shards of an existing Deployment with `ringshard run`, and rebuilds no image. The kustomization
# that uses it must set a namespace, and have one Deployment, with its ServiceAccount. The first
# container's command is replaced: add --ring, --never-deletes-unlisted and the program yourself, as
# config/examples/reloader does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
- flow_schema.yaml
configurations:
- references.yaml
patches:
# A merge patch finds a container by its name, so the first one goes by "manager" while it is patched.
- patch: |-
    - {op: move, from: /spec/template/spec/containers/0/name, path: /spec/template/spec/containers/0/ownName}
    - {op: add, path: /spec/template/spec/containers/0/name, value: manager}
  target:
    kind: Deployment
- path: deployment_patch.yaml
  target:
    kind: Deployment
- patch: |-
    - {op: move, from: /spec/template/spec/containers/0/ownName, path: /spec/template/spec/containers/0/name}
  target:
    kind: Deployment
replacements:
- source: {kind: Deployment, fieldPath: spec.template.spec.serviceAccountName}
  targets:
  - select: {name: ringshard:run, kind: ClusterRoleBinding}
    fieldPaths: [subjects.0.name]
  - select: {name: ringshard:run, kind: RoleBinding}
    fieldPaths: [subjects.0.name]
  - select: {name: ringshard.run, kind: FlowSchema}
    fieldPaths: [spec.rules.0.subjects.0.serviceAccount.name]
# Named after the Deployment, so that two controllers do not overwrite each other's bindings.
- source: {kind: Deployment, fieldPath: metadata.name}
  targets:
  - select: {name: ringshard:run, kind: ClusterRoleBinding}
    fieldPaths: [roleRef.name]
    options: &suffix {delimiter: ":", index: 1}
  - select: {name: ringshard:run, kind: RoleBinding}
    fieldPaths: [roleRef.name]
    options: *suffix
  - select: {name: ringshard:run}
    fieldPaths: [metadata.name]
    options: *suffix
  - select: {name: ringshard.run, kind: FlowSchema}
    fieldPaths: [metadata.name]
    options: {delimiter: ".", index: 1}
images:
- name: ringshard
  newName: localhost/ringshard/ringshard
  newTag: dev
