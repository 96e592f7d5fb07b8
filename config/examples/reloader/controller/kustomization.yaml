apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reloader
resources:
- reloader.yaml
components:
- ../../../components/run
replicas:
- name: reloader
  count: 3
patches:
- patch: |-
    - {op: add, path: /spec/template/spec/containers/0/command/2, value: --ring=reloader}
    - {op: add, path: /spec/template/spec/containers/0/command/2, value: --never-deletes-unlisted}
    - {op: add, path: /spec/template/spec/containers/0/command/-, value: /app}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--resource-label-selector={selector}"}
  target:
    kind: Deployment
