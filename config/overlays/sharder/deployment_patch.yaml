- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --namespace=$(POD_NAMESPACE)
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --leader-elect
- op: add
  path: /spec/template/spec/containers/0/args/-
  value: --webhook-bind-address=:9443
- op: add
  path: /spec/template/spec/containers/0/ports/-
  value: {name: webhook, containerPort: 9443}
# Keep answering until the Service has stopped sending admissions here.
- op: add
  path: /spec/template/spec/containers/0/lifecycle
  value: {preStop: {sleep: {seconds: 5}}}
- op: add
  path: /spec/strategy
  value: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
