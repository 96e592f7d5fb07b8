# Gives a controller what a shard needs. It expects Kubebuilder's names: the service account
# "controller-manager", and a Deployment labelled control-plane=controller-manager whose first
# container is "manager" and has args. Add --ring yourself.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
patches:
- path: deployment_patch.yaml
  target:
    kind: Deployment
    labelSelector: control-plane=controller-manager
- patch: |-
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --shard-name=$(POD_NAME)
  target:
    kind: Deployment
    labelSelector: control-plane=controller-manager
