# Gives a controller what a shard needs. Set RINGSHARD_RING yourself.
#
# It changes the one Deployment that has the label control-plane=controller-manager, and its first
# container. Every name is taken from that Deployment, which must state its namespace and its
# serviceAccountName. Otherwise the build fails.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
- flow_schema.yaml
configurations:
- references.yaml
patches:
# A merge patch finds a container by its name, so the first one has a known name while it is patched.
# A replacement cannot select its source by label, but finds it by any name that it has had, and fails
# with that name if there is none.
- patch: |-
    - {op: move, from: /spec/template/spec/containers/0/name, path: /spec/template/spec/containers/0/ownName}
    - {op: add, path: /spec/template/spec/containers/0/name, value: ringshard-first}
    - {op: move, from: /metadata/name, path: /metadata/ownName}
    - {op: add, path: /metadata/name, value: one-must-be-labelled-control-plane=controller-manager}
  target: {kind: Deployment, labelSelector: control-plane=controller-manager}
- path: deployment_patch.yaml
  target: {kind: Deployment, labelSelector: control-plane=controller-manager}
- patch: |-
    - {op: move, from: /spec/template/spec/containers/0/ownName, path: /spec/template/spec/containers/0/name}
    - {op: move, from: /metadata/ownName, path: /metadata/name}
  target: {kind: Deployment, labelSelector: control-plane=controller-manager}
replacements:
- source: {kind: Deployment, name: one-must-be-labelled-control-plane=controller-manager, fieldPath: spec.template.spec.serviceAccountName}
  targets:
  - select: {kind: ClusterRoleBinding, name: ringshard:shard}
    fieldPaths: [subjects.0.name]
  - select: {kind: RoleBinding, name: ringshard:shard}
    fieldPaths: [subjects.0.name]
  - select: {kind: FlowSchema, name: ringshard.shard}
    fieldPaths: [spec.rules.0.subjects.0.serviceAccount.name]
- source: {kind: Deployment, name: one-must-be-labelled-control-plane=controller-manager, fieldPath: metadata.namespace}
  targets:
  - select: {kind: ClusterRoleBinding, name: ringshard:shard}
    fieldPaths: [subjects.0.namespace]
  - select: {kind: RoleBinding, name: ringshard:shard}
    fieldPaths: [subjects.0.namespace, metadata.namespace]
  - select: {kind: Role, name: shard, namespace: system}
    fieldPaths: [metadata.namespace]
  - select: {kind: FlowSchema, name: ringshard.shard}
    fieldPaths: [spec.rules.0.subjects.0.serviceAccount.namespace]
  - select: {name: ringshard:failover}
    fieldPaths: [metadata.namespace]
# Named after the Deployment, so that two projects with no name prefix do not overwrite each other's bindings.
- source: {kind: Deployment, name: one-must-be-labelled-control-plane=controller-manager, fieldPath: metadata.name}
  targets:
  - select: {name: ringshard:shard}
    fieldPaths: [metadata.name]
    options: {delimiter: ":", index: 2}
  - select: {kind: FlowSchema, name: ringshard.shard}
    fieldPaths: [metadata.name]
    options: {delimiter: ".", index: 2}
